"""Calibrating predictions that are in a table or an array: the table commands, and `WaldoRegressor`."""
