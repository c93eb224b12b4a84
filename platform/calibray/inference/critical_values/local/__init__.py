"""Critical values for one parameter, by local polynomial regression."""
