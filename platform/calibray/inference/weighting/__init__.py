"""Weighted, repeated and related rows."""
