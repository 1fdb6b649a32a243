"""The agent judge: a workspace checked against requirements, with tools that can only read."""
