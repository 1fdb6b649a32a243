"""These scorers serve several benchmarks, and a user's own labels."""
