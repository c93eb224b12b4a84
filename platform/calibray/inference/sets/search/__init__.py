"""The limits and the volume of sets in several parameters."""
