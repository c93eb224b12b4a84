"""The networks that learn Hodge numbers."""
