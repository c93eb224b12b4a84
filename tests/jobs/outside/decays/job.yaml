problem: decays:problem
simulation: {rows: 5000}
models: {trees: null}
training: {epochs: 6, learning_rate: 0.03}
