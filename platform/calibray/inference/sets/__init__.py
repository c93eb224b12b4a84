"""From tests to confidence sets."""
