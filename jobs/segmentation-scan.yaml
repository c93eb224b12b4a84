# The best of 300 designs for each of three budgets of channels: under half an hour on two cores.
problem: muons
study: segmentation
simulation: {events: 85000}
split: {train: 0.55, calibration: 0.3}
scan:
  designs: 300
  budget: [1000, 200, 5000]  # the report varies the winner of the first
models:
  track:
    width: 32
    learn_from_truth: true
    training: {epochs: 5, batch_size: 128, learning_rate: 0.005, weight_decay: 0.02}
