"""Making the complete lists of matrices, by splitting."""
