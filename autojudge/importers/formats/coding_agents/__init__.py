"""These readers take the session files of coding agents."""
