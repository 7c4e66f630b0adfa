"""From a study to Dask tasks to a cube."""
