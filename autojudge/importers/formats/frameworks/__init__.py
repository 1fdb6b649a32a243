"""Readers for what agent frameworks save of a run."""
