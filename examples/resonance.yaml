# Run from the top of the repository, so that `examples.resonance` can be imported.
problem: examples.resonance:problem
simulation: {rows: 330000}
split: {train: 100000, calibration: 200000, test: 30000}
training: {epochs: 12, batch_size: 512, learning_rate: 0.005}
