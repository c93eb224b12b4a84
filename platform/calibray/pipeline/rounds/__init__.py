"""Jobs that choose where to simulate T′ and T″: how many rows each gets, at which θ, and in which round."""
