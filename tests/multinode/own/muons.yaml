problem: muons
simulation: {events: 1500, shard_events: 125, detector: {cells: [10, 8, 8]}}
models:
  sum: {}
  track:
    training: {epochs: 6, batch_size: 48}
