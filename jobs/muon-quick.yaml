# Muon energy in a few minutes on two cores. With data.path it also suits a few thousand events.
problem: muons
simulation: {events: 76000}
split: {train: 0.45, calibration: 0.35}
models:
  sum:
    mean: {trees: 300, depth: 2, learning_rate: 0.015, leaf_rows: 30}
    variance: {trees: 150, depth: 2, learning_rate: 0.02, leaf_rows: 50}
  features:
    mean: {trees: 200, depth: 3, learning_rate: 0.04, leaf_rows: 20}
    variance: {trees: 150, depth: 2, learning_rate: 0.04, leaf_rows: 30}
  track:
    training: {epochs: 10, batch_size: 128, learning_rate: 0.005, weight_decay: 0.05}
