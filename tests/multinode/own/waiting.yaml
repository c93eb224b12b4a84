problem: shift:waiting
simulation: {rows: 3000}
