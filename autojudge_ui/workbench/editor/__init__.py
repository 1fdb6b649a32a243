"""The pages of "New evaluation": drafts, their checks and estimates, and the runs that they launch."""
