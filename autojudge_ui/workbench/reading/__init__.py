"""Reading a run: finding traces, showing one, and labelling it."""
