"""Holding new rows against T′: a row may lose its set, and a whole sample may be refused."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field

import numpy as np

from calibray.errors import InputError
from calibray.guards.bulk import BULK_SHARE
from calibray.guards.envelope import OUTLYING_SHARE, Envelope
from calibray.guards.sets import has_reason
from calibray.inference.checks import DEFAULT_LEVEL
from calibray.inference.diagnostics.binomial import tail

RISK = 0.001
ROWS_AT_ONCE = 10_000
UNLIKE = "unlike the calibration's rows"


def reasons(envelope: Envelope, values: np.ndarray, level: float) -> np.ndarray:
    """For each row, None, or why it cannot have come from the simulator of T′."""
    return np.concatenate([_reasons(envelope, each, level) for each in _blocks(values)])


def _blocks(values: np.ndarray) -> list[np.ndarray]:
    return np.split(values, range(ROWS_AT_ONCE, len(values), ROWS_AT_ONCE))


def _reasons(envelope: Envelope, values: np.ndarray, level: float) -> np.ndarray:
    past, found = envelope.past_outer(values, level), np.full(len(values), None)
    rows = np.flatnonzero((past > 0).any(axis=1))
    # One wild quantity breaks its relation to all the others, so it is named before they are.
    is_hidden = ((past[rows] > 0) & envelope.is_direct).any(axis=1, keepdims=True) & ~envelope.is_direct
    texts = np.array([f"{UNLIKE}: {envelope.crossing(side)}" for side in envelope.sides], object)
    found[rows] = texts[np.where(is_hidden, -np.inf, past[rows]).argmax(axis=1)]
    return found


@dataclass
class Tally:
    """The outlying rows of a sample, which may arrive in batches.

    Attributes:
        crossed: how many rows are past each side of the envelope.
        examples: by side, the first such row and its quantities.
        high: how many rows are above the level of each of the envelope's `bulks`.
    """

    envelope: Envelope
    rows: int = 0
    outlying: int = 0
    crossed: np.ndarray = field(init=False)
    high: np.ndarray = field(init=False)
    examples: dict[int, tuple[int, np.ndarray]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.crossed = np.zeros(len(self.envelope.sides), int)
        self.high = np.zeros(len(self.envelope.bulks), int)

    def add(self, values: np.ndarray) -> Tally:
        for block in _blocks(values):
            self._add(block)
        return self

    def _add(self, values: np.ndarray) -> None:
        is_past = self.envelope.past_inner(values) > 0
        for side in np.flatnonzero(is_past.any(axis=0)).tolist():
            row = int(is_past[:, side].argmax())
            self.examples.setdefault(side, (self.rows + row, values[row].copy()))
        self.crossed += is_past.sum(axis=0)
        self.high += np.array(
            [np.sum(values[:, each.column] > each.level) for each in self.envelope.bulks], int
        )
        self.rows, self.outlying = self.rows + len(values), self.outlying + int(is_past.any(axis=1).sum())

    def complaint(self) -> str | None:
        """What differs, if significantly more rows are outlying than any θ explains."""
        if tail(np.array(self.outlying), np.array(self.rows), OUTLYING_SHARE) > RISK:
            return self._bulk_complaint()
        envelope = self.envelope
        # A quantity is easier to check than a relation, so it is named unless it explains far less.
        number = int(np.argmax(self.crossed * np.where(envelope.is_direct, 3, 1)))
        side, (row, values) = envelope.sides[number], self.examples[number]
        example = f"such as row {row + 1}"
        if envelope.is_direct[number]:
            value = f"{values[side.score]:.3g} {envelope.quantities[side.score].unit}".rstrip()
            example += f", where it is {value} against a median of {envelope.medians[side.score]:g}"
        return (
            f"{self.outlying:,} of {self.rows:,} rows are {UNLIKE}, and no θ explains more than "
            f"{OUTLYING_SHARE:.0%}: in {self.crossed[number]:,} of them {envelope.crossing(side)}, {example}"
        )

    def _bulk_complaint(self) -> str | None:
        for bulk, high in zip(self.envelope.bulks, self.high, strict=True):
            if tail(high, np.array(self.rows), BULK_SHARE) <= RISK:
                return (
                    f"the sample is {UNLIKE}: {bulk.quantity.name} is high in {high:,} of {self.rows:,} "
                    f"rows, and no θ explains more than {BULK_SHARE:.0%}"
                )
        return None

    def check(self, insist: bool, how_to_insist: str) -> str | None:
        """Refuse the sample, or return a warning for a user who insists on it."""
        if (complaint := self.complaint()) is None:
            return None
        if not insist:
            raise InputError(
                f"{complaint}. Their sets would not cover. Check the units, or calibrate on a simulation "
                f"like this data; or {how_to_insist}"
            )
        return f"The sets may not cover: {complaint}."


def check_sample(envelope: Envelope, values: np.ndarray, insist: bool) -> None:
    """For a method that gives sets in Python: refuse the sample, or warn its caller."""
    if warning := Tally(envelope).add(values).check(insist, "pass insist=True"):
        warnings.warn(warning, stacklevel=3)


def flag_sample(envelope: Envelope, values: np.ndarray) -> None:
    """For results that are never withheld, such as p-values: warn the caller of any row that is unlike T′."""
    reason = reasons(envelope, values, DEFAULT_LEVEL)
    rows = np.flatnonzero(has_reason(reason))
    complaint = Tally(envelope).add(values).complaint()
    if not complaint and len(rows):
        count = f" ({len(rows):,} rows in all)" if len(rows) > 1 else ""
        complaint = f"row {rows[0] + 1} is {reason[rows[0]]}{count}"
    if complaint:
        warnings.warn(f"The results may not hold: {complaint}.", stacklevel=3)
