"""A folder for each benchmark, and the scorers and statistics that they share."""
