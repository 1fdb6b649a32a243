"""The steps of a run, in plain Python: read the data, judge, store, score and report."""
