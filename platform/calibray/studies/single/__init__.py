"""The usual job: each model is trained, calibrated and diagnosed once."""
