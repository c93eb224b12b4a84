"""Real Geant4, through the optional geant4-pybind."""
