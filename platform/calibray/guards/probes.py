"""Made-up inputs that a model stores with its answers, to notice when its code computes otherwise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from calibray.errors import InputError
from calibray.training.predictions import Predictions

# In predicted deviations. A change this small moves the coverage by under half a point.
TOLERANCE = 0.01
# How differently other hardware may round, however sharp the model is: a network's sums, as a share of the
# means' range, and the last digit of single precision.
ROUNDING, LAST_DIGIT = 2e-5, 2e-7
BLENDED_ROWS = 8
MOST_PROBES, MOST_NUMBERS = 16, 50_000

Answer = Callable[[pa.Table], Predictions]


class Probes(BaseModel):
    """A small table in the layout of the model's data, and what the model predicted for it."""

    columns: dict[str, list[Any]]
    metadata: dict[str, str]
    mean: list[list[float]]
    covariance: list[list[list[float]]]

    @staticmethod
    def record(table: pa.Table, answer: Answer) -> Probes | None:
        """Of the rows that the model can answer. None if there are none, or if its answers are random."""
        answerable = [row for row in range(len(table)) if _is_answered(table[row : row + 1], answer)]
        if not answerable:
            return None
        found = answer(table := table.take(answerable))
        assert found.covariance is not None
        probes = Probes(
            columns=table.to_pydict(),
            metadata=table.schema.metadata or {},
            mean=found.mean.tolist(),
            covariance=found.covariance.tolist(),
        )
        return None if probes.disagreement(answer) else probes

    def disagreement(self, answer: Answer) -> str | None:
        """How the model's answers now differ from those stored, if they do."""
        mean, covariance = np.array(self.mean), np.array(self.covariance)
        try:
            now = answer(pa.table(self.columns, metadata=self.metadata))
        except Exception as error:
            # The user's code may raise anything.
            return f"it now fails on the inputs that it stores ({_first_line(error)})"
        deviation = np.sqrt(np.einsum("nii->ni", covariance))
        shift = np.abs(now.mean - mean) / deviation
        rounding = ROUNDING * np.ptp(mean, axis=0) + LAST_DIGIT * np.abs(mean).max(axis=0)
        if not np.all(shift <= TOLERANCE + rounding / deviation):
            return f"its means for the inputs that it stores have moved by up to {shift.max():.2g} deviations"
        change = np.abs(now.covariance - covariance) / (deviation[:, :, None] * deviation[:, None, :])
        # Trees may give the variance from a network's mean, and rounding may take one mean across a split.
        if np.count_nonzero(~(change <= 2 * TOLERANCE).all(axis=(1, 2))) > (len(change) > 2):
            return f"its variances for the inputs that it stores have changed by up to {change.max():.0%}"
        return None


def made_up(observations: NDArray[np.float64]) -> NDArray[np.float64]:
    """Observations that are much like these, and are none of them.

    Half are means of several, which keeps any order, range or linear constraint. The others draw each entry
    by itself from between its quantiles, and so reach into the tails. A column of whole numbers stays one.
    """
    rng, flat = np.random.default_rng(0), np.unique(observations.reshape(len(observations), -1), axis=0)
    count = int(np.clip(MOST_NUMBERS // flat.shape[1], 2, MOST_PROBES)) // 2
    # Each blend is of rows of one size, so that the blends are not all alike.
    ranks = (np.arange(count)[:, None] + rng.random((count, BLENDED_ROWS))) / count
    blends = flat[np.argsort(flat.sum(axis=1))[(ranks * len(flat)).astype(int)]].mean(axis=1)
    low, middle, high = np.quantile(flat, [0.02, 0.5, 0.98], axis=0)
    share = rng.permuted(np.linspace(-0.99, 0.99, count)[:, None].repeat(flat.shape[1], axis=1), axis=0)
    drawn = middle + share * np.where(share > 0, high - middle, middle - low)
    rows = np.concatenate([blends, drawn])
    return np.where((flat == flat.round()).all(axis=0), rows.round(), rows).reshape(
        -1, *observations.shape[1:]
    )


def _is_answered(row: pa.Table, answer: Answer) -> bool:
    try:
        with np.errstate(all="ignore"):
            found = answer(row)
    except Exception:
        # A made-up row may break a rule that the user's code insists on.
        return False
    assert found.covariance is not None
    return bool(np.isfinite(found.covariance).all() and np.isfinite(found.mean).all())


def _first_line(error: Exception) -> str:
    text = str(error).partition("\n")[0]
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"
