"""A comparison: variants of a job, each trained with several seeds, on the same rows."""
