"""Where work runs: worker processes, a Dask cluster, devices and threads."""
