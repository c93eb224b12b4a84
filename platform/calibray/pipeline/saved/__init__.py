"""A model folder: how it is written, read back and applied to new rows."""
