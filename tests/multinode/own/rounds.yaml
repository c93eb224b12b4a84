problem: shift:slow
simulation: {rows: 4500, shard_rows: 100}
split: {train: 1000, calibration: 3000, test: 500}
