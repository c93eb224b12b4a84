"""A model's safeguards: made from the rows of its run, and stored in its folder."""
