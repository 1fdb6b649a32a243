"""What the steps of a run share: its config, its identity and its folder."""
