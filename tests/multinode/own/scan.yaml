problem: muons
study: segmentation
simulation: {events: 1200, detector: {cells: [10, 8, 4]}}
split: {train: 0.4, calibration: 0.35, test: 0.25}
scan: {designs: 60, budget: [20, 100], finalists: 1, variations: false, events: 3000, scored_events: 1000}
range_edges: []
resamples: 10
models:
  track: {width: 8, blocks: 1, training: {epochs: 2}}
