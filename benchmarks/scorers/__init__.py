"""Scorers for several benchmarks, and a user's own labels."""
