"""The search of T″ for a region that undercovers."""
