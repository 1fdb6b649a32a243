"""Readers for the logs of evaluations and the records of published data sets."""
