"""The volume of a set."""
