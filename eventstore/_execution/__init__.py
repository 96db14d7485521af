"""From a job to its outcome. It does no I/O of its own."""
