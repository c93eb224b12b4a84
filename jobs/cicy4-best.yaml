# Our best four-fold result, from 80% of the list. The same command again resumes it.
problem: cicy
dimension: 4
models:
  equivariant:
    training: {epochs: 20, epoch_rows: 200000, batch_size: 256, learning_rate: 0.006}
