"""The task of a muon job: what each model sees of an event, and how it learns."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.inference.parameters import Parameter
from calibray.muon.columns import DIRECTION
from calibray.muon.conditions import UNITS, Conditions
from calibray.muon.detector import Detector
from calibray.muon.events import Events
from calibray.muon.features import features, hard_sum
from calibray.muon.guards.probes import made_up_events
from calibray.muon.guards.quantities import QUANTITIES, measure
from calibray.muon.jobs.models import MuonModels
from calibray.muon.networks.direction import Direction
from calibray.pipeline.tasks import Model, Watch
from calibray.storage.columns import to_column
from calibray.storage.datasets import Batch
from calibray.training.regressors.learners import BoostedTrees
from calibray.training.settings import BoostingSettings, Settings

if TYPE_CHECKING:
    from calibray.training.networks.network import Network

DENSITY_KNOTS = 129
PATH_TRUTH = {"x", "charge", "energy"}
# With fewer hits than this, two different events might be alike.
IDENTIFYING_HITS = 8
# Any other setting of a model may change what it sees of an event.
LEARNING_ONLY = {*BoostingSettings.model_fields, "training", "width", "blocks"}


class MuonTask(Settings):
    """The energy of a muon that crosses this detector, within these bounds in GeV.

    The `conditions` give a job its nuisance parameters. A stored model has them in its calibration.
    """

    detector: Detector
    bounds: tuple[float, float]
    models: MuonModels
    conditions: Conditions | None = None

    @property
    def parameters(self) -> Sequence[Parameter]:
        return [Parameter("energy", self.bounds, "GeV")]

    @property
    def nuisance(self) -> Sequence[Parameter]:
        known = self.conditions or Conditions()
        return [
            Parameter(name, bounds, UNITS[name], nuisance=True, nominal=known.nominal(name))
            for name, bounds in known.nuisance.items()
        ]

    @property
    def model_names(self) -> Sequence[str]:
        return self.models.names

    @property
    def watch(self) -> Watch:
        return Watch(QUANTITIES, measure, partial(made_up_events, self.detector), _tabulate, self)

    def observe(self, batch: Batch) -> Events:
        source = str(batch.file)
        if (detector := Detector.from_schema(batch.table.schema, source)) != self.detector:
            raise InputError(
                f"{source}: is from another detector ({detector}) than the model's ({self.detector})"
            )
        needs_entry = self.models.features is not None and self.models.features.true_entry
        if needs_entry and not {"x", "y"} <= set(batch.table.column_names):
            raise InputError(f"{source}: has no columns x and y, which models.features.true_entry needs")
        wanted = {"cell", "deposit", "x", "y"} if needs_entry else {"cell", "deposit"}
        teaches = self.models.track is not None and self.models.track.learn_from_truth
        columns = batch.table.column_names
        if teaches and all(name in columns and not batch.table[name].null_count for name in PATH_TRUTH):
            wanted |= PATH_TRUTH | {"angle_x_mrad"}
        if self.models.direction.tracker_mrad is not None:
            if DIRECTION not in columns or batch.table[DIRECTION].null_count == len(batch.table) > 0:
                raise InputError(
                    f"{source}: has no {DIRECTION}, the tracker's angle, which the model track reads"
                )
            wanted.add(DIRECTION)
        table = batch.table.select([name for name in columns if name in wanted])
        return Events.from_table(table, detector, source, batch.first_row)

    def identify(self, observations: Events) -> NDArray[np.uint64]:
        digests = (
            zlib.crc32(hits.cell.data) << 32 | zlib.crc32(hits.deposit.data)
            if len(hits.cell) >= IDENTIFYING_HITS
            else 0
            for hits in map(observations.__getitem__, range(len(observations)))
        )
        return np.fromiter(digests, np.uint64)

    def model(self, name: str) -> Model:
        settings = getattr(self.models, name)
        encoding = settings.model_dump(exclude=LEARNING_ONLY)
        if name == "sum":
            return Model(_hard_sum, BoostedTrees(settings), encoding)
        if name == "features":
            return Model(partial(_features, settings.true_entry), BoostedTrees(settings), encoding)
        # PyTorch loads only for the models that need it.
        from calibray.training.networks.learner import NetworkLearner

        if name == "cnn":
            return Model(
                partial(_hits, settings.features), NetworkLearner(self._cnn, settings.training), encoding
            )
        learner = NetworkLearner(self._track, settings.training, settings.variance == "residuals")
        return Model(partial(_track_frame, settings.direction), learner, encoding)

    def description(self, name: str) -> dict[str, Any]:
        return self.model_dump(mode="json", include={"detector": True, "bounds": True, "models": {name}})

    def _cnn(self) -> Network:
        from calibray.muon.networks.cnn import CalorimeterCNN
        from calibray.training.networks.heads import MeanHead

        cnn = self.models.cnn
        assert cnn is not None
        return CalorimeterCNN(self.detector, MeanHead([self.bounds]), cnn.batch_norm, cnn.features)

    def _track(self) -> Network:
        from calibray.muon.networks.track import TrackNetwork
        from calibray.training.networks.heads import DensityHead

        track = self.models.track
        assert track is not None
        head = DensityHead(density_knots(*self.bounds))
        return TrackNetwork(self.detector, head, track.width, track.blocks, track.direction)


def density_knots(low: float, high: float) -> NDArray[np.float64]:
    """Energies that lie closer together at the low end, where the resolution is finer."""
    offset = (high - low) / 50
    knots = low - offset + np.geomspace(offset, high - low + offset, DENSITY_KNOTS)
    knots[[0, -1]] = low, high
    return knots


def _tabulate(events: object) -> pa.Table:
    if not isinstance(events, Events):
        raise InputError("muon events must be an Arrow table, as pyarrow.parquet.read_table gives it")
    return events.to_table()


def _per_layer(events: Events) -> Events:
    """Deposits scaled to layers of the paper's thickness, so that cuts on a cell follow the segmentation.

    The hard cut is there to leave out a muon's plain ionisation, and that grows with a cell's length along z.
    """
    scale = Detector().cell_size_mm[0] / events.detector.cell_size_mm[0]
    return events if scale == 1 else replace(events, deposit=events.deposit * np.float32(scale))


def _hard_sum(events: Events) -> pa.Array:
    return to_column(hard_sum(_per_layer(events))[:, None])


def _features(true_entry: bool, events: Events) -> pa.Array:
    return to_column(features(_per_layer(events), true_entry=true_entry))


def _hits(with_features: bool, events: Events) -> pa.Array:
    table = events.to_table().select(["cell", "deposit"])
    if with_features:
        table = table.append_column("features", _features(False, events))
    return table.to_struct_array().combine_chunks()


def _track_frame(direction: Direction | None, events: Events) -> pa.Array:
    from calibray.muon.networks.frame import track_frame

    return to_column(track_frame(events, direction))
