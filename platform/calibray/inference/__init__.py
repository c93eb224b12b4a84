"""Statistics, critical values, inversion and diagnostics."""
