"""These modules start a Prefect server, report to it, and serve deployments."""
