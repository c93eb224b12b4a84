"""Choosing a calorimeter's cells: a comparison whose variants are designs."""
