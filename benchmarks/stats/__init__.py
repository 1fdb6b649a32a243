"""Metrics, their intervals, and paired comparisons."""
