"""Critical values from a few faithful rows, guided by a calibration on a cheaper simulator."""
