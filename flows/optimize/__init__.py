"""Search for guidelines that make a judge agree better with labels, and test the winner."""
