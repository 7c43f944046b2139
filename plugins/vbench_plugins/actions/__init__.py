"""Things that are done to guests while the workloads run."""
