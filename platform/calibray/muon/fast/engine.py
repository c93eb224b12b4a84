"""Simulate muons with the fast simulator."""

from collections.abc import Iterator, Sequence

import numpy as np

from calibray.errors import InputError
from calibray.muon.beam import Muon
from calibray.muon.detector import Detector
from calibray.muon.events import Deposits
from calibray.muon.fast import library
from calibray.muon.fast.deposition import Block, read_out
from calibray.muon.fast.transport import shoot

NAME = "calibray fast simulator 1"
"""The number rises whenever a seed's events change."""


def check(detector: Detector) -> None:
    if detector.material != library.MATERIAL:
        raise InputError(
            f"material: the fast simulator knows only {library.MATERIAL}; {detector.material} needs Geant4"
        )


def simulate(muons: Sequence[Muon], detector: Detector) -> Iterator[Deposits]:
    """Each muon's deposits. The particles do not depend on the segmentation, which only reads them out."""
    check(detector)
    block, losses, showers = Block.of(detector), library.losses(), library.showers()
    cell, deposit = np.empty(detector.cell_count, np.int32), np.empty(detector.cell_count, np.float32)
    for muon in muons:
        block = block._replace(field=detector.field_tesla * muon.conditions.field_scale)
        shoot(muon.energy, *muon.start, *muon.slopes, muon.charge, block, losses, showers, muon.stream)
        count = read_out(block, cell, deposit)
        yield Deposits(cell[:count].copy(), deposit[:count].copy())
