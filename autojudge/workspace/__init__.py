"""Check an agent's workspace against requirements, with tools that can only read."""
