"""This package searches for guidelines that make a judge agree better with labels, and tests the winner."""
