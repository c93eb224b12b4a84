problem: shift:problem
models: [neural]
simulation: {rows: 3000}
training: {epochs: 30, batch_size: 32, workers: 1}
search:
  space:
    training.learning_rate: [0.00001, 0.00002, 0.00005, 0.0001, 0.0002, 0.0005, 0.001, 0.003, 0.01]
  early_stopping: null
  finalists: 1
