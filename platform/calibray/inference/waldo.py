"""WALDO: confidence sets from any model's predicted mean and variance (Masserano et al., 2022)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.inference.checks import DEFAULT_LEVEL, LIMIT_LEVEL, as_rows
from calibray.inference.neyman import Neyman
from calibray.inference.nuisance.space import JointSpace
from calibray.inference.p_values import PValues
from calibray.inference.sets.results import ConfidenceSets
from calibray.inference.sharing import Mapper
from calibray.inference.space import Bounds, Space
from calibray.inference.statistics.protocol import Statistic
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.inference.stored import CalibrationRecord, Method
from calibray.storage.locations import Place

if TYPE_CHECKING:
    from calibray.inference.critical_values.design import Plan
    from calibray.inference.critical_values.guided.difference import SimulatorDifference
    from calibray.inference.critical_values.precision import Precision
    from calibray.inference.diagnostics.diagnosis import Diagnosis
    from calibray.inference.limits.results import Limits, Significance
    from calibray.inference.nuisance.design import JointPlan


@dataclass(frozen=True)
class Waldo:
    """The Neyman construction for τ = (mean − θ)ᵀ variance⁻¹ (mean − θ).

    With one parameter, `theta`, `mean` and `variance` are shaped `(n,)`. With p parameters, `theta` and
    `mean` are `(n, p)` and `variance` is `(n, p, p)`. `Neyman` describes the other arguments.

    >>> rng = np.random.default_rng(0)
    >>> theta = rng.uniform(0, 10, 100_000)
    >>> waldo = Waldo.calibrate(theta, rng.normal(theta), np.ones_like(theta), bounds=(0, 10))
    >>> sets = waldo.confidence_sets([5.0, 9.5], [1.0, 1.0], level=0.683)
    >>> sets.lower.round(1), sets.upper.round(1), sets.at_upper_bound
    (array([4. , 8.5]), array([ 6., 10.]), array([False,  True]))
    """

    neyman: Neyman

    @staticmethod
    def calibrate(
        theta: ArrayLike,
        mean: ArrayLike,
        variance: ArrayLike,
        bounds: Bounds | None = None,
        *,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        nuisance: ArrayLike | None = None,
        nuisance_bounds: Bounds | None = None,
        start_from: Waldo | None = None,
        method: Method = "adaptive",
        levels: Sequence[float] | None = None,
        seed: int = 0,
        mapper: Mapper = map,
    ) -> Waldo:
        """Estimate critical values from T′: true values, and predictions by a model not trained on them."""
        points = as_rows(theta, "theta")
        data = WaldoRoot.pack(mean, variance, len(Space.of(bounds, points)))
        return Waldo(
            Neyman.calibrate(
                WaldoRoot(),
                points,
                data,
                bounds,
                weights=weights,
                groups=groups,
                nuisance=nuisance,
                nuisance_bounds=nuisance_bounds,
                start_from=start_from.neyman if isinstance(start_from, Waldo) else start_from,
                method=method,
                levels=levels,
                seed=seed,
                mapper=mapper,
            )
        )

    @property
    def settings(self) -> CalibrationRecord:
        return self.neyman.settings

    @property
    def difference(self) -> SimulatorDifference | None:
        return self.neyman.difference

    @property
    def space(self) -> Space:
        return self.neyman.space

    @property
    def joint_space(self) -> JointSpace:
        return self.neyman.joint_space

    @property
    def bounds(self) -> np.ndarray:
        """Shaped `(p, 2)`."""
        return self.neyman.bounds

    def critical_values(self, theta: ArrayLike, level: float = DEFAULT_LEVEL) -> np.ndarray:
        """The largest τ that the test of each θ accepts."""
        return np.maximum(self.neyman.critical_values(theta, level), 0) ** 2

    def worst_nuisance(self, theta: ArrayLike, level: float = DEFAULT_LEVEL) -> np.ndarray:
        """The ν that sets the critical value at each θ, shaped `(n, k)`."""
        return self.neyman.worst_nuisance(theta, level)

    def confidence_sets(
        self, mean: ArrayLike, variance: ArrayLike, level: float = DEFAULT_LEVEL
    ) -> ConfidenceSets:
        return self.neyman.confidence_sets(self._data(mean, variance), level)

    def p_values(self, theta0: ArrayLike, mean: ArrayLike, variance: ArrayLike) -> PValues:
        """Of the hypothesis θ = `theta0`, which is one value, or one for each prediction."""
        return self.neyman.p_values(theta0, self._data(mean, variance))

    def limits(
        self, mean: ArrayLike, variance: ArrayLike, level: float = LIMIT_LEVEL, *, cls: bool = True
    ) -> Limits:
        """Upper limits on one parameter, by CLs or plain, and those expected with θ at its lower bound."""
        return self.neyman.limits(self._data(mean, variance), level, cls=cls)

    def significance(self, mean: ArrayLike, variance: ArrayLike, null: float | None = None) -> Significance:
        """Of an excess over θ = `null`, which is by default the lower bound."""
        return self.neyman.significance(self._data(mean, variance), null)

    def diagnose(
        self,
        theta: ArrayLike,
        mean: ArrayLike,
        variance: ArrayLike,
        level: float = DEFAULT_LEVEL,
        *,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        nuisance: ArrayLike | None = None,
        mapper: Mapper = map,
    ) -> Diagnosis:
        """Test the sets that users receive on T″, which must share no rows with T′."""
        return self.neyman.diagnose(
            theta,
            self._data(mean, variance),
            level,
            weights=weights,
            groups=groups,
            nuisance=nuisance,
            mapper=mapper,
        )

    def precision(
        self,
        theta: ArrayLike,
        mean: ArrayLike,
        variance: ArrayLike,
        level: float = DEFAULT_LEVEL,
        *,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        nuisance: ArrayLike | None = None,
        resamples: int | None = None,
        mapper: Mapper = map,
    ) -> Precision:
        """Bootstrap T′, the rows given to `calibrate`, to see how well they determine the coverage."""
        return self.neyman.precision(
            theta,
            self._data(mean, variance),
            level,
            weights=weights,
            groups=groups,
            nuisance=nuisance,
            resamples=resamples,
            mapper=mapper,
        )

    def plan(
        self,
        theta: ArrayLike,
        mean: ArrayLike,
        variance: ArrayLike,
        precision: Precision,
        *,
        nuisance: ArrayLike | None = None,
    ) -> Plan | JointPlan:
        """Where more rows would help most, and how many it takes, from T′ and its `precision`."""
        return self.neyman.plan(theta, self._data(mean, variance), precision, nuisance=nuisance)

    def write(self, folder: Place) -> None:
        """Add the calibration's two files to a model folder that the caller is committing."""
        self.neyman.write(folder)

    def save(self, path: Place) -> None:
        self.neyman.save(path)

    @staticmethod
    def load(path: Place) -> Waldo:
        found = load(path)
        if not isinstance(found, Waldo):
            name = found.settings.statistic.name
            raise InputError(
                f"{path}: is calibrated for a {name} posterior density, not for a mean and a variance"
            )
        return found

    def _data(self, mean: ArrayLike, variance: ArrayLike) -> np.ndarray:
        return WaldoRoot.pack(mean, variance, len(self.bounds))


def load(path: Place, statistic: Statistic | None = None) -> Waldo | Neyman:
    """The calibration in a model folder. A statistic of your own is not stored, so pass it again."""
    neyman = Neyman.load(path, statistic)
    return Waldo(neyman) if isinstance(neyman.statistic, WaldoRoot) else neyman
