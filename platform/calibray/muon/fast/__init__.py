"""The fast simulator: published cross-sections, and a library of Geant4 showers below 1 GeV."""
