"""This package is "New evaluation": drafts, their checks and estimates, and the runs that they launch."""
