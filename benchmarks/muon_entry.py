"""How well the entry point is found from the hits, on simulated events that know the true one.

python benchmarks/muon_entry.py EVENTS...
"""

import sys

import numpy as np

from calibray.muon.entry import find_entry
from calibray.muon.files import detector_of, read_events
from calibray.storage.datasets import Dataset

if __name__ == "__main__":
    data = Dataset.open(*sys.argv[1:])
    points = [
        (entry.x, entry.y, each.x, each.y) for each in read_events(data) for entry in [find_entry(each)]
    ]
    found, true = np.concatenate(points, axis=1).reshape(2, 2, -1)
    corner, cell = (
        np.array(size[1:])[:, None] for size in (detector_of(data).size_mm, detector_of(data).cell_size_mm)
    )
    is_right = np.all((found + corner / 2) // cell == (true + corner / 2) // cell, axis=0)
    x, y = np.sqrt(np.mean((found - true) ** 2, axis=1))
    kilobytes = sum(file.size for file in data.files) / data.rows / 1000
    print(f"{data.rows:,} events of {kilobytes:.1f} kB from {' and '.join(data.simulators)}")
    print(f"the right tower in {is_right.mean():.1%}; errors of {x:.2f} mm in x and {y:.2f} mm in y")
