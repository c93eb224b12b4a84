"""Ordinary regressors, such as boosted trees, for a mean and a covariance."""
