"""Traces and labels come from a source, and are ingested once into Parquet."""
