# Our best three-fold result. A test set has only 787 matrices, so five splits are pooled.
problem: cicy
dimension: 3
splits: 5
models:
  equivariant:
    training: {epochs: 100}
