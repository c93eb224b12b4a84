"""The best of hundreds of designs: one network screens them all, and the finalists are trained in full."""
