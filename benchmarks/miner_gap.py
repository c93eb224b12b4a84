"""What moves CICYMiner's accuracy on 30% of the three-folds.

    python benchmarks/miner_gap.py PUBLISHED_LIST [VARIANT]... [--seeds N] [--device cuda]

A variant is written as changes to `Variant`, such as `order=published,padding=15x18`. All have the split of
`cicy3-paper --set 'shares=[0.3]'`. Choose between them by the validation rows: `--test` adds the test rows.
"""

import argparse
import tempfile
import time
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from calibray.cicy.canonical import canonical_forms
from calibray.cicy.hodge import HODGE_NAMES
from calibray.cicy.learning.settings import HodgeJob, Point
from calibray.cicy.learning.splits import Folds
from calibray.cicy.lists import cached_list
from calibray.cicy.networks.heads import MinerHead
from calibray.cicy.networks.miner import Miner
from calibray.cicy.networks.settings import MinerSettings
from calibray.cicy.sources import read_configurations
from calibray.storage.columns import to_column
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.training.networks.learner import NetworkLearner
from calibray.training.settings import TrainingSettings

NAMES = HODGE_NAMES[3]


class Variant(TrainingSettings):
    """A training of `miner`, by default one that takes under three minutes on a core.

    Attributes:
        order: of each matrix's rows and columns.
        outliers: keep the training rows with h11 above 16 or h21 above 86.
        alone: learn h11 alone, without the branch for h21.
    """

    epochs: int = 100
    batch_size: int = 64
    learning_rate: float = 0.006
    weight_decay: float = 0.3
    gradient_limit: float | None = None
    filter_share: float = 0.125
    order: Literal["canonical", "published"] = "canonical"
    padding: str = "12x15"
    outliers: bool = True
    alone: bool = True

    @property
    def shape(self):
        return tuple(map(int, self.padding.split("x")))

    def theta(self, labels):
        return labels[:, :1] if self.alone else labels

    def build(self):
        weights = [1] if self.alone else MinerSettings().weights(3)
        return Miner(MinerHead(NAMES[: len(weights)], weights), self.shape, 5, self.filter_share)


class Lists:
    """The labelled three-folds in the sequence of calibray's own list, and the rows of each role."""

    def __init__(self, published):
        own, published = read_configurations(cached_list(3)), read_configurations(published).batch
        labels = np.column_stack([own.label(name) for name in NAMES])
        is_labelled = ~np.isnan(labels[:, 0])
        self.canonical, self.labels = own.batch[is_labelled], labels[is_labelled].astype(np.int64)
        by_form = dict(zip(map(bytes, canonical_forms(published)), published, strict=True))
        self.published = [by_form[bytes(each)] for each in self.canonical]
        job = HodgeJob(problem="cicy", dimension=3, models={"miner": {}})
        self.rows = Folds(job, self.labels).division(Point(0.3), 0)

    def table(self, variant, role):
        rows = getattr(self.rows, role)
        if role == "train" and not variant.outliers:
            rows = rows[(self.labels[rows] <= (16, 86)).all(1)]
        padded = np.zeros((len(rows), *variant.shape), np.int8)
        for place, row in zip(padded, rows, strict=True):
            matrix = (self.published if variant.order == "published" else self.canonical)[row]
            matrix = matrix[matrix.any(1)][:, matrix.any(0)]
            place[: matrix.shape[0], : matrix.shape[1]] = matrix
        return pa.table(
            {"x": to_column(padded), "theta": to_column(variant.theta(self.labels[rows]).astype(float))}
        )


def accuracies(variant, seed, lists, roles, device):
    """The per cent of each role's matrices whose h11 is right."""
    learner, data = NetworkLearner(variant.build, variant), []
    with tempfile.TemporaryDirectory() as scratch:
        for role in "train", "validation":
            pq.write_table(lists.table(variant, role), f"{scratch}/{role}.parquet")
            data.append(Dataset.open(f"{scratch}/{role}.parquet"))
        training = learner.training(*data, "x", seed, Location.of(scratch))
        training.run(device)
        predictor = learner.finish(training)[0].on(device)
    found = (predictor.predict(lists.table(variant, role)["x"].combine_chunks()).mean for role in roles)
    truths = (lists.labels[getattr(lists.rows, role)] for role in roles)
    return 100 * np.array([(each == truth)[:, 0].mean() for each, truth in zip(found, truths, strict=True)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("published")
    parser.add_argument("variants", nargs="*", default=[""])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--test", action="store_true")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    given = parser.parse_intermixed_args()
    roles = ["validation", "test"][: 1 + given.test]
    measure = partial(accuracies, lists=Lists(given.published), roles=roles, device=given.device)
    print("| variant |", *(f"{role} |" for role in roles), "seconds |")
    for name in given.variants:
        variant = Variant(**dict(each.split("=") for each in name.split(",") if each))
        start, found = time.perf_counter(), [measure(variant, seed) for seed in range(given.seeds)]
        cells = (", ".join(f"{each:.1f}" for each in column) + " |" for column in np.transpose(found))
        print(f"| `{name}` |", *cells, f"{time.perf_counter() - start:.0f} |", flush=True)
