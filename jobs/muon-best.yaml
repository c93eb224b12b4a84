# The paper's 886,716 events, from the fast simulator: about half an hour on two cores, and 3 GB of disk.
# For sets that hold on Geant4, add `--set calibration.path=GEANT4_EVENTS`.
problem: muons
simulation: {events: 886716}
split: {train: 689668, calibration: 172417, test: 24631}
models:
  sum:
    mean: {trees: 150, depth: 2, l2: 1.17, learning_rate: 0.1}
    variance: {trees: 100, depth: 2, l2: 8.10, learning_rate: 0.1}
    folds: 2
  features:
    mean: {trees: 150, depth: 6, l2: 1.72, learning_rate: 0.15}
    variance: {trees: 100, depth: 4, l2: 7.08, learning_rate: 0.15}
    folds: 2
  track:
    width: 64
    blocks: 3
    learn_from_truth: true
    variance: residuals
    training: {epochs: 6, batch_size: 256, learning_rate: 0.005, weight_decay: 0.02, warm_up: 0.03}
