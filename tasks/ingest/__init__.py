"""The first step: find a source's traces, and read them once into Parquet."""
