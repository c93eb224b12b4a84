# CICYMiner on the three-folds with the paper's settings, which are the defaults but for the epochs. Needs a GPU.
problem: cicy
dimension: 3
models:
  miner:
    training: {epochs: 1500}
