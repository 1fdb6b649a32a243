"""A schedule judges the same config again and again, and keeps a history of the figures."""
