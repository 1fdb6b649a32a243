"""How flows and tasks deal with Prefect. It shows the work and can stop it, but keeps none of it."""
