"""Confidence sets for learnt Hodge numbers."""
