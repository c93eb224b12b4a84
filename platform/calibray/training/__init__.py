"""The PyTorch training loop, its checkpoints, and regressors: no Ray, no physics."""
