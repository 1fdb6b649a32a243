"""Find the traces in files and folders, name them, and join those of one session."""
