"""The step that writes a run's Parquet files from its store."""
