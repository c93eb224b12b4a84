"""Training a PyTorch network: the one loop, its batches, optimisers and checkpoints."""
