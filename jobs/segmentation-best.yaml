# Nine designs that vary the cells along and across the beam: about a quarter of an hour on two cores.
problem: muons
study: segmentation
simulation: {events: 70000}
split: {train: 0.65, calibration: 0.2, test: 0.15}
designs:
  - cells: [1, 1, 1]
  - cells: [10, 1, 1]
  - cells: [50, 1, 1]
  - cells: [10, 8, 8]
  - cells: [50, 8, 8]
  - cells: [10, 32, 32]
  - cells: [25, 16, 16]
  - cells: [50, 32, 4]
  - cells: [50, 32, 32]
models:
  track:
    width: 32
    learn_from_truth: true
    training: {epochs: 5, batch_size: 128, learning_rate: 0.005, weight_decay: 0.02}
