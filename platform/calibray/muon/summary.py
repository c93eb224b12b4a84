"""What `calibray data info` says about a data set of events."""

import numpy as np
from numpy.typing import NDArray

from calibray.muon.columns import OPTIONAL, EventColumns
from calibray.muon.conditions import Conditions
from calibray.muon.events import Events
from calibray.muon.features import hard_sum
from calibray.muon.files import detector_of
from calibray.storage.datasets import Dataset


def describe(dataset: Dataset) -> dict[str, str]:
    """A line of text by topic. Every row is read and checked."""
    detector = detector_of(dataset)
    tallies = [np.empty((4, 0))]
    for batch in dataset.batches():
        truth = [name for name in OPTIONAL if name in batch.table.column_names]
        events = Events.from_table(
            batch.table.drop_columns(truth), detector, str(batch.file), batch.first_row
        )
        known = {
            name: EventColumns(batch.table, str(batch.file), batch.first_row).numbers(name) for name in truth
        }
        energy = known.get("energy", np.full(len(events), np.nan))
        tallies.append(np.array([energy, np.diff(events.offsets), events.total(), hard_sum(events)]))
    energy, cells, total, hard = np.concatenate(tallies, axis=1)
    withheld = np.isnan(energy)
    return {
        "events": f"{dataset.rows:,}",
        "detector": str(detector),
        "made by": " and ".join(dataset.simulators),
        "conditions": " and ".join(
            dict.fromkeys(str(Conditions.from_schema(p.schema, str(p.file))) for p in dataset.parts)
        ),
        "columns": ", ".join(dataset.schema.names),
        "true energy, GeV": _spread(energy[~withheld]),
        "without a true energy": f"{withheld.sum():,}",
        "non-empty cells": _spread(cells),
        "without a hit": f"{(cells == 0).sum():,}",
        "deposited, GeV": _spread(total),
        "in cells above 0.1 GeV": _spread(hard),
    }


def _spread(values: NDArray[np.float64]) -> str:
    if not len(values):
        return "none"
    low, median, high, mean = (
        f"{float(f'{value:.4g}'):,g}" for value in (*np.quantile(values, [0, 0.5, 1]), values.mean())
    )
    return f"{low} to {high}, median {median}, mean {mean}"
