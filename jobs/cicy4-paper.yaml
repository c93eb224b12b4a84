# CICYMiner on 80% of the four-folds with the paper's settings, which are its defaults. Needs a GPU.
problem: cicy
dimension: 4
models:
  miner: {}
