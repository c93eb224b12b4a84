"""Copies, groups and weights in a user's tables: what must not straddle T, T′ and T″."""
