"""Muon energy from a calorimeter: detector, simulators, readers, features and networks."""
