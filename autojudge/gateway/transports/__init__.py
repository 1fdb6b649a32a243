"""The ways in which a request can travel to a model."""
