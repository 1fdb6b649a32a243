"""What any program needs: text, files, the environment and signals."""
