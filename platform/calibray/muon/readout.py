"""What a calorimeter records of its deposits: with imperfect electronics, or in coarser cells."""

import math
import zlib
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numba import njit
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import ndtr, ndtri

from calibray.errors import InputError
from calibray.muon.conditions import THRESHOLD_SIGMAS, Conditions
from calibray.muon.detector import Detector
from calibray.muon.events import Deposits, Events
from calibray.training.settings import Settings

Cells = tuple[int, int, int]


def coarser(detector: Detector, cells: Cells) -> Detector:
    """The same block in these cells, each of which must be a whole number of the detector's."""
    if any(own % count for own, count in zip(detector.cells, cells, strict=True)):
        valid = [", ".join(str(n) for n in range(1, own + 1) if own % n == 0) for own in detector.cells]
        raise InputError(
            f"{list(cells)} cells do not divide the data's {list(detector.cells)}: "
            f"z may be {valid[0]}; x may be {valid[1]}; y may be {valid[2]}"
        )
    return detector.model_copy(update={"cells": cells})


def merged(events: Events, cells: Cells) -> Events:
    """Each event in coarser cells. Its energy is conserved."""
    fine, detector = events.detector, coarser(events.detector, cells)
    if detector == fine:
        return events
    indices = np.ogrid[: fine.cells[0], : fine.cells[1], : fine.cells[2]]
    z, x, y = (index * count // own for index, count, own in zip(indices, cells, fine.cells, strict=True))
    target = ((z * cells[1] + x) * cells[2] + y).ravel()
    offsets, cell, deposit = _merge(events.offsets, events.cell, events.deposit, target, detector.cell_count)
    return replace(events, detector=detector, offsets=offsets, cell=cell, deposit=deposit)


class Readout(Settings):
    """Gaussian noise in every cell, empty ones too, and a threshold below which a cell is not recorded.

    Attributes:
        ideal: record every deposit exactly, which flatters fine cells.
        noise_gev: in a cell of the paper's size, where a muon's ionisation leaves about 0.04 GeV.
        noise_exponent: noise grows as a cell's volume to this power; 0 gives every channel the same.
        threshold_sigmas: the threshold, in units of the noise.
    """

    ideal: bool = False
    noise_gev: float = Field(default=0.003, gt=0)
    noise_exponent: float = Field(default=0.5, ge=0, le=1)
    threshold_sigmas: float = Field(default=THRESHOLD_SIGMAS, ge=1, le=30)

    def noise(self, detector: Detector) -> float:
        """In GeV.

        >>> round(Readout().noise(Detector(cells=(50, 16, 16))), 6)
        0.006
        """
        volume = math.prod(detector.cell_size_mm) / math.prod(Detector().cell_size_mm)
        return self.noise_gev * volume**self.noise_exponent

    def read(self, events: Events, seed: int) -> Events:
        """The noise follows from the seed and the events, so workers neither share nor change it."""
        if self.ideal:
            return events
        sigma, count = self.noise(events.detector), events.detector.cell_count
        rng = np.random.default_rng(
            [seed, len(events), zlib.crc32(events.deposit.data), zlib.crc32(events.offsets.data)]
        )
        hit = events.event_of_hit() * count + events.cell
        channel, deposit = _noisy(hit, events.deposit, len(events) * count, sigma, self.threshold_sigmas, rng)
        offsets = np.searchsorted(channel, count * np.arange(len(events) + 1))
        return replace(events, offsets=offsets, cell=(channel % count).astype(np.int32), deposit=deposit)


def recorded(
    hits: Deposits, detector: Detector, conditions: Conditions, rng: np.random.Generator
) -> Deposits:
    """One event as it is read out: scale and gains, then noise, the threshold and dead cells."""
    cell, deposit = hits.cell, hits.deposit * np.float32(conditions.energy_scale)
    noise, threshold = conditions.noise_gev, conditions.nominal("threshold_gev")
    if spread := conditions.gain_spread:
        pulls = _channels(detector.cell_count, conditions.channel_seed)[0]
        deposit = deposit * np.exp(spread * pulls[cell] - spread**2 / 2)
    if noise:
        cell, deposit = _noisy(cell, deposit, detector.cell_count, noise, threshold / noise, rng)
    elif threshold:
        cell, deposit = cell[deposit > threshold], deposit[deposit > threshold]
    if conditions.dead_share:
        is_live = _channels(detector.cell_count, conditions.channel_seed)[1][cell] >= conditions.dead_share
        cell, deposit = cell[is_live], deposit[is_live]
    return Deposits(cell.astype(np.int32, copy=False), deposit)


@lru_cache(1)
def _channels(count: int, seed: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """For each cell, its gain's distance from the mean in spreads, and the dead share at which it dies."""
    rng = np.random.default_rng([seed, count])
    return rng.standard_normal(count, np.float32), rng.random(count, np.float32)


def _noisy(
    hit: NDArray, deposit: NDArray, channels: int, sigma: float, sigmas: float, rng: np.random.Generator
) -> tuple[NDArray, NDArray[np.float32]]:
    """The channels, ascending, that read more than so many `sigmas` with noise added, and their readings."""
    reading = deposit / np.float32(sigma) + rng.standard_normal(len(hit), np.float32)
    kept = reading > sigmas
    # Empty cells are too many to visit: those that pass the threshold are drawn from the Gaussian's tail.
    tail = ndtr(-sigmas)
    fired = rng.choice(channels, rng.binomial(channels, tail), replace=False)
    fired = fired[np.searchsorted(hit, fired) == np.searchsorted(hit, fired, "right")]
    channel = np.concatenate([hit[kept], fired])
    reading = np.concatenate([reading[kept], -ndtri(tail * (1 - rng.random(len(fired))))])
    order = np.argsort(channel)
    return channel[order], (sigma * reading[order]).astype(np.float32)


@njit(cache=True)
def _merge(
    offsets: NDArray, cell: NDArray, deposit: NDArray, target: NDArray, count: int
) -> tuple[NDArray, NDArray, NDArray]:
    new_offsets, new_cell, new_deposit = np.zeros_like(offsets), np.empty_like(cell), np.empty_like(deposit)
    sums, filled = np.zeros(count), 0
    for event in range(len(offsets) - 1):
        for hit in range(offsets[event], offsets[event + 1]):
            sums[target[cell[hit]]] += deposit[hit]
        for coarse in range(count):
            if sums[coarse] > 0:
                new_cell[filled], new_deposit[filled], sums[coarse] = coarse, sums[coarse], 0
                filled += 1
        new_offsets[event + 1] = filled
    return new_offsets, new_cell[:filled], new_deposit[:filled]
