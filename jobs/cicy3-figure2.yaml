# Figure 2 of the CICYMiner paper for the three-folds: accuracy against the training share, at equal budgets.
# For the paper's network, add --set models.equivariant=null --set 'models.miner={}'.
problem: cicy
dimension: 3
shares: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]
models:
  equivariant:
    training: {epochs: 10, epoch_rows: 30000}
