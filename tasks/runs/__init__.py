"""A run judges one set of traces in one way, and keeps the results in its folder."""
