"""The step that scores a run, and the comparison of runs."""
