# A grid over the learning rate and the loss weights of a small three-fold network: 12 trials, in minutes.
problem: cicy
dimension: 3
models:
  equivariant:
    width: 48
    blocks: 4
    training: {epochs: 12}
search:
  space:
    models.equivariant.training.learning_rate: [0.001, 0.003, 0.01, 0.03]
    models.equivariant.loss_weights.h21: [0.3, 1, 3]
