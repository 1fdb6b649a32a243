"""Readers for the exports of tracing tools, which are trees of spans."""
