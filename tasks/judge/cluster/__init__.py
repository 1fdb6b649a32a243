"""A run can spread its rows over the workers of a Dask cluster."""
