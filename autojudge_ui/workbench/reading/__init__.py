"""This package is for reading a run: finding traces, showing one, and labelling it."""
