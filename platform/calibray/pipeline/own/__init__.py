"""A user's own problem, from their simulator or table and their models."""
