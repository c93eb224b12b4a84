"""How two samples of muon events differ."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from calibray.errors import InputError
from calibray.muon.comparison.profiles import Profiles
from calibray.muon.comparison.samples import FEWEST_EVENTS, EventSample, matching_weights
from calibray.muon.comparison.separation import Separation, area, separate
from calibray.muon.features import NAMES
from calibray.muon.files import detector_of
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Place

LOW_ENERGY_GEV = 1000.0


class Metrics(BaseModel):
    """`metrics.json`.

    Attributes:
        classifiers: by the classifier's inputs, then by the range of energy.
        single: each summary's own AUC; above 0.5 means that it is larger in the second sample.
    """

    classifiers: dict[str, dict[str, Separation]]
    single: dict[str, Separation]


@dataclass(frozen=True)
class Comparison:
    """Two samples, with the weights that give them one spectrum if both know their true energies."""

    samples: tuple[EventSample, EventSample]
    weights: tuple[NDArray[np.float64], NDArray[np.float64]]
    energy: NDArray[np.float64] | None
    metrics: Metrics


def compare(first: Place, second: Place, most: int) -> Comparison:
    """Compare at most so many events of each data set."""
    one, other = Dataset.open(first), Dataset.open(second)
    ours, theirs = detector_of(one), detector_of(other)
    if (ours.cells, ours.size_mm) != (theirs.cells, theirs.size_mm):
        raise InputError(f"{second}: has other cells ({theirs}) than {first} ({ours})")
    a, b = EventSample.read(str(first), one, most), EventSample.read(str(second), other, most)
    if a.energy is None or b.energy is None:
        ones = np.ones(len(a)), np.ones(len(b))
        return Comparison((a, b), ones, None, _measure(a, b, ones, None))
    weights = matching_weights(a.energy, b.energy), matching_weights(b.energy, a.energy)
    if weights[0].sum() < FEWEST_EVENTS / 2:
        raise InputError(f"{first} and {second}: have too few events at the same energies to be compared")
    energy = np.concatenate([a.energy, b.energy])
    return Comparison((a, b), weights, energy, _measure(a, b, weights, energy))


def _measure(
    a: EventSample,
    b: EventSample,
    weights: tuple[NDArray[np.float64], ...],
    energy: NDArray[np.float64] | None,
) -> Metrics:
    weight, is_second = np.concatenate(weights), np.arange(len(a) + len(b)) >= len(a)
    features = dict(zip(NAMES, np.concatenate([a.features, b.features]).T, strict=True))
    others = Profiles.join([a.profiles, b.profiles]).for_classifier()
    ranges = {"all energies": weight > 0}
    if energy is not None:
        low = (weight > 0) & (energy < LOW_ENERGY_GEV)
        if min(low[is_second].sum(), low[~is_second].sum()) >= FEWEST_EVENTS and (weight[~low] > 0).any():
            ranges["below 1 TeV"] = low
    order = others["deposit"] if energy is None else energy
    classifiers = {}
    for name, columns in {"28 features": features, "other summaries": others}.items():
        inputs = np.column_stack([*columns.values(), *([] if energy is None else [energy])])
        classifiers[name] = {
            label: separate(inputs[rows], is_second[rows], weight[rows], order[rows])
            for label, rows in ranges.items()
        }
    single = {name: area(is_second, values, weight) for name, values in (features | others).items()}
    return Metrics(classifiers=classifiers, single=single)
