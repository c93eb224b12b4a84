# Hodge numbers of the four-folds in minutes on two cores, from one look at a part of the training rows.
problem: cicy
dimension: 4
validation_rows: 2000
models:
  equivariant:
    training: {epochs: 10, epoch_rows: 50000}
