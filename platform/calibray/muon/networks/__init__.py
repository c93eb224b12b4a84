"""Networks that read calorimeter hits: the paper's CNN, and the track network."""
