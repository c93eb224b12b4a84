"""Critical values for several parameters, by an ensemble of small quantile regression networks."""
