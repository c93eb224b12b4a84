"""What a calorimeter records of its deposits, with imperfect electronics."""

import math
import zlib
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import ndtr, ndtri

from calibray.muon.channels import Channels
from calibray.muon.conditions import THRESHOLD_SIGMAS, Conditions
from calibray.muon.detector import Detector
from calibray.muon.events import Deposits, Events
from calibray.muon.merging import merged, misaligned
from calibray.training.settings import Settings

Volume = TypeVar("Volume", float, NDArray[np.float64])


class Readout(Settings):
    """Gaussian noise in every cell, empty ones too, and a threshold below which a cell is not recorded.

    Attributes:
        ideal: record every deposit exactly, which flatters fine cells.
        noise_gev: in a cell of the paper's size, where a muon's ionisation leaves about 0.04 GeV.
        noise_exponent: noise grows as a cell's volume to this power; 0 gives every channel the same.
        threshold_sigmas: the threshold, in units of the noise.
        gain_spread: the standard deviation of the logarithm of a channel's gain.
        misalignment_mm: that of a layer's place in x. Like the gains, it is drawn anew for each event.
    """

    ideal: bool = False
    noise_gev: float = Field(default=0.003, gt=0)
    noise_exponent: float = Field(default=0.5, ge=0, le=1)
    threshold_sigmas: float = Field(default=THRESHOLD_SIGMAS, ge=1, le=30)
    gain_spread: float = Field(default=0.0, ge=0, le=0.5)
    misalignment_mm: float = Field(default=0.0, ge=0, le=10)

    def noise(self, detector: Detector) -> float:
        """In GeV, in one cell of its grid.

        >>> round(Readout().noise(Detector(cells=(50, 16, 16))), 6)
        0.006
        """
        return self._noise(math.prod(detector.cell_size_mm))

    def read(self, events: Events, seed: int, detector: Detector | None = None) -> Events:
        """As this `coarser` detector records them; by default, their own.

        The errors follow from the seed and the events, so workers neither share nor change them.
        """
        detector = detector or events.detector
        if self.ideal:
            return merged(events, detector)
        if self.misalignment_mm:
            events = misaligned(events, detector, self.misalignment_mm, stream_of(events, seed))
        events, channels = merged(events, detector), Channels.of(detector)
        rng, count, deposit = stream_of(events, seed), len(channels.cells), events.deposit
        if spread := self.gain_spread:
            deposit = deposit * np.exp(spread * rng.standard_normal(len(deposit), np.float32) - spread**2 / 2)
        sigma, own = self._noise(channels.volumes_mm3).astype(np.float32), channels.of_cell.take(events.cell)
        hit = events.event_of_hit() * count + own
        hit, sigmas = _noisy(hit, deposit / sigma[own], len(events) * count, 1, self.threshold_sigmas, rng)
        offsets, own = np.searchsorted(hit, count * np.arange(len(events) + 1)), hit % count
        return replace(events, offsets=offsets, cell=channels.cells[own], deposit=sigmas * sigma[own])

    def _noise(self, volume_mm3: Volume) -> Volume:
        return self.noise_gev * (volume_mm3 / math.prod(Detector().cell_size_mm)) ** self.noise_exponent


def stream_of(events: Events, *seeds: int) -> np.random.Generator:
    return np.random.default_rng(
        [*seeds, len(events), zlib.crc32(events.deposit.data), zlib.crc32(events.offsets.data)]
    )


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
    order = np.argsort(channel, kind="stable")
    return channel[order], (sigma * reading[order]).astype(np.float32)
