# Six designs, from one cell to the paper's 51,200, in minutes on two cores.
problem: muons
study: segmentation
simulation: {events: 30000}
split: {train: 0.55, calibration: 0.25, test: 0.2}
designs:
  - cells: [1, 1, 1]
  - cells: [10, 1, 1]
  - cells: [10, 8, 8]
  - cells: [50, 4, 4]
  - cells: [25, 16, 16]
  - cells: [50, 32, 32]
models:
  track:
    width: 32
    training: {epochs: 6, batch_size: 128, learning_rate: 0.005, weight_decay: 0.05}
