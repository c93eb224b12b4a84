# The sizes and settings of Masserano et al. (2022), with the track network beside their three inputs.
# The CNN needs GPUs, and Geant4 a cluster: about ten core-days. `--set simulation.engine=fast` spares the latter.
problem: muons
simulation: {engine: geant4, events: 886716}
split: {train: 689668, calibration: 172417, test: 24631}
calibration: {method: boosting, rounds: 0}
models:
  sum:
    mean: {trees: 100, depth: 2, l2: 1.17, learning_rate: 0.3, leaf_rows: 1, row_share: 1}
    variance: {trees: 100, depth: 2, l2: 8.10, learning_rate: 0.3, leaf_rows: 1, row_share: 1}
    variance_loss: squared_error
  features:
    true_entry: true
    mean: {trees: 100, depth: 5, l2: 1.72, learning_rate: 0.3, leaf_rows: 1, row_share: 1}
    variance: {trees: 500, depth: 2, l2: 7.08, learning_rate: 0.3, leaf_rows: 1, row_share: 1}
    variance_loss: squared_error
  cnn:
    batch_norm: true
    features: true
    training: {epochs: 20, warm_up: 0.1, batch_size: 256, learning_rate: 0.005}
  track:
    training: {epochs: 20, batch_size: 512, learning_rate: 0.005, weight_decay: 0.02}
