"""Compute figures, their intervals, and the tests that compare runs."""
