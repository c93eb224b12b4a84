"""Where the search for a set's limits starts."""
