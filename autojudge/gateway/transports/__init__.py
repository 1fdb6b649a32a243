"""The ways in which a request can travel: live, in batches, or not at all, in a dry run."""
