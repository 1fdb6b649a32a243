"""The step that judges a run's rows, here or on a cluster."""
