"""The step that writes a pool of judges, for one trace or for a batch."""
