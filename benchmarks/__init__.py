"""This package holds a folder for each benchmark, and the scorers and statistics that they share."""
