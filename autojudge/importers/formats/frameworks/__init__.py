"""These readers take what agent frameworks save of a run."""
