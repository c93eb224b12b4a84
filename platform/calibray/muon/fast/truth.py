"""What perfect cells would record of a muon: each of its losses, and its path."""

import math
from collections.abc import Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from calibray.muon.beam import MRAD, Muon
from calibray.muon.detector import Detector
from calibray.muon.fast import library
from calibray.muon.fast.deposition import Block, Particle
from calibray.muon.fast.library import MUON, Losses
from calibray.muon.fast.transport import carry

# Losses are counted in bins of their logarithm, from 1 MeV.
LOWEST_GEV, BINS_PER_DECADE, BINS = 1e-3, 5, 35
# A bend this small, in mrad or in mm, is as good as none.
STRAIGHT = 0.01
LOSSES, PATH = slice(0, BINS + 3), slice(BINS + 3, BINS + 7)


def true_summaries(muons: Sequence[Muon], detector: Detector) -> NDArray[np.float32]:
    """A row for each muon, on scales that suit a network.

    Its LOSSES are their spectrum, their sum, the largest, and the continuous loss. Its PATH is by how much it
    has turned and moved when it leaves, in x and in y. No shower is simulated.
    """
    block, losses = Block.of(detector.model_copy(update={"cells": (1, 1, 1)})), library.losses()
    rows = np.zeros((len(muons), PATH.stop), np.float32)
    for muon, row in zip(muons, rows, strict=True):
        own = block._replace(field=detector.field_tesla * muon.conditions.field_scale)
        _follow(muon.energy, muon.x, muon.y, *muon.slopes, muon.charge, own, losses, muon.stream, row)
    rows[:, :BINS] = np.sqrt(rows[:, :BINS])
    rows[:, BINS : LOSSES.stop] = np.log(rows[:, BINS : LOSSES.stop] + LOWEST_GEV)
    # The charge is unknown, so a path and its mirror image are one.
    turned, moved = np.split(rows[:, PATH], 2, axis=1)
    rows[:, PATH] = np.arcsinh(np.hstack([abs(turned), np.sign(turned) * moved]) / STRAIGHT)
    return rows


@njit(cache=True)
def _follow(
    energy: float,
    x: float,
    y: float,
    slope_x: float,
    slope_y: float,
    charge: int,
    block: Block,
    losses: Losses,
    stream: np.random.Generator,
    row: NDArray,
) -> None:
    emitted, block.energy[0] = [Particle(MUON, energy, 0.0, x, y, slope_x, slope_y)], 0
    end, loss = carry(emitted.pop(), charge, block, losses, emitted, stream), 0.0
    for index, each in enumerate(emitted):
        loss += each.energy
        # The two halves of a pair are one loss.
        if loss > 0 and (index + 1 == len(emitted) or emitted[index + 1].z != each.z):
            row[min(max(int(BINS_PER_DECADE * math.log10(loss / LOWEST_GEV)), 0), BINS - 1)] += 1
            row[BINS], row[BINS + 1], loss = row[BINS] + loss, max(row[BINS + 1], loss), 0.0
    row[BINS + 2] = block.energy[0]
    row[BINS + 3], row[BINS + 4] = (end.slope_x - slope_x) / MRAD, (end.slope_y - slope_y) / MRAD
    row[BINS + 5], row[BINS + 6] = end.x - x - slope_x * end.z, end.y - y - slope_y * end.z
