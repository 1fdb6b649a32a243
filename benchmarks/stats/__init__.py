"""These modules compute figures, their intervals, and the tests that compare runs."""
