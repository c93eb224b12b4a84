# Table 1 of the CICYMiner paper: extrapolation from low h11 and from high h22, at equal budgets.
# For the paper's network, add --set models.equivariant=null --set 'models.miner={}'.
problem: cicy
dimension: 4
bounds: [h11 <= 5, h11 <= 8, h11 <= 10, h22 > 225, h22 > 250, h22 > 300, h22 > 400]
models:
  equivariant:
    training: {epochs: 10, epoch_rows: 100000, batch_size: 256, learning_rate: 0.007}
