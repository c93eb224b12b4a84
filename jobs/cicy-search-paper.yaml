# CICYMiner's loss weights and learning rate on the four-folds, by a grid search as in the paper. The paper gives
# only its winner, so this grid of 81 trials lies around that. Needs GPUs.
problem: cicy
dimension: 4
models:
  miner: {}
search:
  early_stopping: {first_epoch: 10, reduction: 3}
  space:
    models.miner.training.learning_rate: [0.0003, 0.001, 0.003]
    models.miner.loss_weights.h21: [0.15, 0.3, 0.6]
    models.miner.loss_weights.h31: [0.125, 0.25, 0.5]
    models.miner.loss_weights.h22: [0.175, 0.35, 0.7]
