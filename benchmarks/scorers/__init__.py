"""The scorers that several benchmarks share."""
