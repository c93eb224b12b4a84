"""The segmentation study: what finer calorimeter cells buy."""
