# The track network whose calibrated sets are shortest, of 12 drawn at random. The lengths that rank the
# trials come from the validation rows of T alone, so T′ and T″ stay unspent.
problem: muons
simulation: {events: 40000}
split: {train: 0.6, calibration: 0.25, test: 0.15}
models:
  track:
    training: {epochs: 9, batch_size: 128}
search:
  samples: 12
  measure: length
  space:
    models.track.width: [24, 48]
    models.track.blocks: {low: 1, high: 3}
    models.track.training.learning_rate: {low: 0.001, high: 0.02, log: true}
    models.track.training.weight_decay: {low: 0.003, high: 0.3, log: true}
