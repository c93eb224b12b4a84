# Hodge numbers of the three-folds, from 80% of the list, in a few minutes on two cores.
problem: cicy
dimension: 3
models:
  equivariant:
    training: {epochs: 30}
