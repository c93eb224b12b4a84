problem: shift:problem
models: [trees]
simulation: {rows: 3000, shard_rows: 500}
