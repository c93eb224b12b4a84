# Muon energy with a beam that is not parallel, a noisy readout, and systematic uncertainties.
# The values are examples: state your own detector's.
problem: muons
simulation:
  events: 110000
  angle_spread_mrad: 1
  noise_gev: 0.003  # and a threshold of three times that
  nuisance:
    tilt_mrad: [-0.5, 0.5]
    energy_scale: [0.97, 1.03]
    field_scale: [0.97, 1.03]
split: {train: 0.45, calibration: 0.35}
models:
  features:
    mean: {trees: 200, depth: 3, learning_rate: 0.04, leaf_rows: 20}
    variance: {trees: 150, depth: 2, learning_rate: 0.04, leaf_rows: 30}
  track:
    training: {epochs: 8, batch_size: 128, learning_rate: 0.005, weight_decay: 0.05}
