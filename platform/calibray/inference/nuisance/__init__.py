"""Nuisance parameters: sets for θ alone, which cover at every value of the others."""
