"""Readers for calorimeter files that other programs wrote."""
