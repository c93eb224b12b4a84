"""A few rows of a user's simulator, which show a change in its code, and noise that ignores its seed."""

import time
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.inference.diagnostics.binomial import tail
from calibray.pipeline.own.simulator import Simulator
from calibray.runs.replays import seeded, spread
from calibray.storage.event_lists import outline

# A replay has as many pairs of rows as fit in this time and size.
FEWEST_PAIRS, MOST_PAIRS, REPLAY_SECONDS, REPLAY_BYTES = 4, 2048, 0.25, 4 << 20
# Whole numbers can agree by chance, but not this many.
TELLING_COUNTS = 64
FALSE_ALARM = 1e-9

REMEDY = "Draw all random numbers from the `rng` that `simulate` is given"


@dataclass(frozen=True)
class Probe:
    """Pairs of rows at the same θ, whose difference is the simulator's noise alone."""

    simulator: Simulator
    from_prior: bool
    pairs: int

    def filled(self) -> "Probe":
        """With as many pairs as cost little."""
        start, rng = time.perf_counter(), np.random.default_rng(0)
        self.simulator.table(self.simulator.draw(2, self.from_prior, rng), rng)
        if time.perf_counter() - start > REPLAY_SECONDS:
            return self
        start, size = time.perf_counter(), self.outcome().nbytes
        growth = min(4, REPLAY_SECONDS / (time.perf_counter() - start), REPLAY_BYTES / size)
        pairs = min(int(growth * self.pairs), MOST_PAIRS)
        return self if pairs < 2 * self.pairs else replace(self, pairs=pairs).filled()

    def outcome(self) -> NDArray[np.float64]:
        """For each pair: θ, the first observation, and the noise."""
        return np.column_stack(self._draw(1))

    def resolution(self, outcome: NDArray[np.float64]) -> NDArray[np.float64]:
        """An observation is judged against its noise, which may be far smaller than its spread over θ."""
        parameters = len(self.simulator.parameters)
        noise = np.median(np.abs(np.hsplit(outcome[:, parameters:], 2)[1]), axis=0)
        return np.concatenate([spread(outcome[:, :parameters]), noise, noise])

    def noise(self, seed: int) -> NDArray[np.float64]:
        """The `seed` leaves θ as it is."""
        return self._draw(seed)[2]

    def check_noise_follows_rng(self) -> None:
        """Refuse noise that two seeds share, wholly or in part: its signs then agree too often."""
        first, second = self.noise(1), self.noise(2)
        signs = np.sign(first) * np.sign(second)
        chance = tail((signs > 0).sum(0), (signs != 0).sum(0), 0.5)
        is_same = (first == second).all() and _is_continuous(first)
        if is_same or chance.min() * len(chance) < FALSE_ALARM:
            raise InputError(
                "simulate gives the same noise under different seeds, so its shards would not be "
                f"independent. {REMEDY}"
            )

    def has_stream_of_its_own(self) -> bool:
        """Whether one seed gives different noise each time, in so many ways that none recurs by chance."""
        first, second = self.noise(1), self.noise(1)
        changes = (first - second)[~np.isclose(first, second, atol=0)]
        return _is_continuous(changes) or len(changes) >= TELLING_COUNTS

    def _draw(self, seed: int) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
        with seeded(0):
            theta = self.simulator.draw(self.pairs, self.from_prior, np.random.default_rng(0))
        with seeded(seed):
            x = self.simulator.observations(theta.repeat(2, axis=0), np.random.default_rng(seed))
        first, second = outline(x).reshape(self.pairs, 2, -1).swapaxes(0, 1)
        return theta, first, first - second


def _is_continuous(noise: NDArray[np.float64]) -> bool:
    """Whether it has so many fractional values that it cannot recur by chance."""
    return len(np.unique(np.abs(noise[noise % 1 != 0]))) >= FEWEST_PAIRS
