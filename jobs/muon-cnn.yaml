# The paper's three inputs, with as much training for its CNN as a quarter of an hour on two cores allows.
problem: muons
simulation: {events: 30000}
split: {train: 0.6, calibration: 0.25, test: 0.15}
models:
  sum:
    mean: {trees: 300, depth: 2, learning_rate: 0.015, leaf_rows: 30}
    variance: {trees: 150, depth: 2, learning_rate: 0.02, leaf_rows: 50}
  features:
    mean: {trees: 300, depth: 4, learning_rate: 0.04, leaf_rows: 20}
    variance: {trees: 150, depth: 2, learning_rate: 0.04, leaf_rows: 30}
  cnn:
    batch_norm: true
    features: true
    training: {epochs: 1, batch_size: 32, learning_rate: 0.002, workers: 2}
