"""A sample of events, reduced to what a comparison needs, and weighted to share another's energy spectrum."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.muon.comparison.profiles import Profiles, profiles
from calibray.muon.detector import Detector
from calibray.muon.events import Events
from calibray.muon.features import features
from calibray.muon.files import ROWS_PER_GROUP, detector_of
from calibray.storage.datasets import Dataset

FEWEST_EVENTS = 50
BINS_PER_DECADE = 16


@dataclass(frozen=True)
class EventSample:
    """Summaries of events. `energy` is None unless every event has one."""

    name: str
    simulator: str
    detector: Detector
    energy: NDArray[np.float64] | None
    features: NDArray[np.float32]
    profiles: Profiles

    @staticmethod
    def read(name: str, dataset: Dataset, most: int) -> EventSample:
        """Summarise a data set, or so many of its events, spread evenly over its row groups."""
        detector = detector_of(dataset)
        if dataset.rows < FEWEST_EVENTS:
            raise InputError(f"{name}: has {dataset.rows} events; a comparison needs {FEWEST_EVENTS}")
        groups = dataset.row_groups
        chosen = min(len(groups), -(-len(groups) * most // dataset.rows))
        energies, rows, shapes = [], [], []
        for index in np.linspace(0, len(groups) - 1, chosen).round().astype(int):
            group = groups[index]
            table = group.read()[: -(-most // chosen) if dataset.rows > most else None]
            is_labelled = "energy" in table.column_names and not table["energy"].null_count
            wanted = ("cell", "deposit", "energy") if is_labelled else ("cell", "deposit")
            table = table.select([name for name in wanted if name in table.column_names])
            for start in range(0, len(table), ROWS_PER_GROUP):
                batch = table.slice(start, ROWS_PER_GROUP)
                events = Events.from_table(batch, detector, str(group.file), group.first_row + start)
                energies.append(events.energy)
                rows.append(features(events))
                shapes.append(profiles(events))
        known = [energy for energy in energies if energy is not None]
        energy = np.concatenate(known) if len(known) == len(energies) else None
        return EventSample(
            name,
            " and ".join(dataset.simulators),
            detector,
            energy,
            np.concatenate(rows),
            Profiles.join(shapes),
        )

    def __len__(self) -> int:
        return len(self.features)


def matching_weights(energy: NDArray[np.float64], other: NDArray[np.float64]) -> NDArray[np.float64]:
    """Weights that thin a sample to the lesser of the two samples' counts in each narrow bin of energy.

    Without them, two spectra from one simulator would look like two simulators.

    >>> matching_weights(np.array([100.0, 101.0, 900.0]), np.array([102.0]))
    array([0.5, 0.5, 0. ])
    """
    both = np.concatenate([energy, other])
    _, index = np.unique(np.floor(BINS_PER_DECADE * np.log10(both)), return_inverse=True)
    own, others = (np.bincount(part, minlength=index.max() + 1) for part in np.split(index, [len(energy)]))
    return (np.minimum(own, others) / np.maximum(own, 1))[index[: len(energy)]]
