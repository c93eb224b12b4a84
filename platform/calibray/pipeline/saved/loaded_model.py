"""A stored model for use in Python, on observations in memory."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.guards.limits import ScreenedLimits
from calibray.guards.screening import check_sample, flag_sample
from calibray.guards.sets import ScreenedSets
from calibray.guards.verdicts import KeptVerdict
from calibray.inference.checks import DEFAULT_LEVEL, LIMIT_LEVEL, check_level
from calibray.inference.limits.results import Significance
from calibray.inference.neyman import Neyman
from calibray.inference.p_values import PValues
from calibray.inference.statistics.posterior import Moments
from calibray.pipeline.problems import ProblemDefinition
from calibray.pipeline.saved.calibrated_model import BATCH_ROWS, CalibratedModel
from calibray.pipeline.saved.upper_limits import read_calibrated, screened_limits
from calibray.storage.datasets import Batch
from calibray.storage.locations import Location, Place
from calibray.training.predictions import Predictions


def load_model(
    path: Place, problem: ProblemDefinition | str | None = None, *, insist: bool = False
) -> LoadedModel:
    """Read a run's `models/NAME`, with the checks of `predict`.

    Args:
        problem: for a model of your own problem, the `Problem` or its `package.module:name`.
        insist: take a model whose sets broke the safety bound.
    """
    return checked(read_calibrated(path, problem), insist)


def checked(model: CalibratedModel, insist: bool) -> LoadedModel:
    """Refuse one that is unsafe, and warn of its other faults."""
    model.check_verdict(insist)
    has_failed = model.verdict is not None and model.verdict.verdict == "fail"
    for caveat in [str(model.verdict)] * has_failed + model.safeguards.lacking():
        warnings.warn(f"{model.folder}: {caveat}", stacklevel=3)
    return LoadedModel(model)


@dataclass(frozen=True, repr=False)
class LoadedModel:
    """`X` has a row for each observation: an array as the simulator returns it, or a table as files hold it.

    A table may be Arrow's or a data frame. Muon events are an Arrow table, whose metadata names the detector.
    """

    stored: CalibratedModel

    @property
    def calibration(self) -> Neyman:
        return self.stored.calibration

    @property
    def verdict(self) -> KeptVerdict | None:
        return self.stored.verdict

    def __repr__(self) -> str:
        return f"LoadedModel({self.stored.folder})"

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_moments(X).mean

    def predict_moments(self, X: Any) -> Moments:
        """Shaped `(n,)` for one parameter, and else `(n, p)` and `(n, p, p)`."""
        found, _ = self._predicted(X)
        assert found.covariance is not None
        is_flat = len(self.calibration.space) == 1
        return (
            Moments(found.mean[:, 0], found.covariance[:, 0, 0])
            if is_flat
            else Moments(found.mean, found.covariance)
        )

    def confidence_sets(self, X: Any, level: float = DEFAULT_LEVEL, *, insist: bool = False) -> ScreenedSets:
        """A row that cannot have come from the simulator of T′ gets no set, but a `reason`.

        Args:
            insist: take a sample that is unlike T′ as a whole, with a warning in place of the refusal.
        """
        check_level(level)
        (found, measured), envelope = self._predicted(X), self.stored.safeguards.envelope
        if envelope:
            check_sample(envelope, measured, insist)
        return self.stored.sets(found, measured, level)

    def p_values(self, theta0: ArrayLike, X: Any) -> PValues:
        """Rows that are unlike T′ draw a warning, but keep their p-value: a large signal is such a row."""
        (found, measured), envelope = self._predicted(X), self.stored.safeguards.envelope
        if envelope:
            flag_sample(envelope, measured)
        return self.calibration.p_values(theta0, found.data_for(self.calibration.statistic))

    def limits(
        self, X: Any, level: float = LIMIT_LEVEL, *, cls: bool = True, insist: bool = False
    ) -> ScreenedLimits:
        """Upper limits, by CLs or plain. Rows are screened as for `confidence_sets`."""
        check_level(level)
        (found, measured), envelope = self._predicted(X), self.stored.safeguards.envelope
        if envelope:
            check_sample(envelope, measured, insist)
        return screened_limits(self.stored, found, measured, level, cls)

    def significance(self, X: Any, null: float | None = None) -> Significance:
        """Of an excess over `null`, by default the lower bound. Rows are flagged as for `p_values`."""
        (found, measured), envelope = self._predicted(X), self.stored.safeguards.envelope
        if envelope:
            flag_sample(envelope, measured)
        return self.calibration.significance(found.data_for(self.calibration.statistic), null)

    def screened_data(self, X: Any) -> np.ndarray:
        """The rows that `calibration` reads. A row that could get no set is refused."""
        found, measured = self._predicted(X)
        for row, reason in enumerate(self.stored.reasons(measured, LIMIT_LEVEL)):
            if reason:
                raise InputError(f"row {row + 1} is {reason}")
        return found.data_for(self.calibration.statistic)

    def _predicted(self, X: Any) -> tuple[Predictions, np.ndarray]:
        stored, predictions, measured = self.stored, [], []
        assert stored.task.watch is not None
        table = pa.table(X) if hasattr(X, "columns") else stored.task.watch.tabulate(X)
        if not len(table):
            raise InputError("X has no rows")
        for start in range(0, len(table), BATCH_ROWS):
            observations = stored.task.observe(Batch(table[start : start + BATCH_ROWS], Location("X"), start))
            predictions.append(stored.predict(observations).to_table())
            measured.append(stored.measure(observations))
        return Predictions.from_table(pa.concat_tables(predictions)), np.concatenate(measured)
