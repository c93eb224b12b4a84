"""Where experiments run: side by side on actors, or one at a time on the whole cluster; on CPUs or GPUs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pydantic import BaseModel

from calibray.cluster.allocation import allocate
from calibray.cluster.pool import ActorPool
from calibray.cluster.resources import Placement
from calibray.cluster.streams import stream
from calibray.inference.sharing import Mapper
from calibray.runs.progress import Advance
from calibray.runs.stages import Record, Run, commit_stage
from calibray.storage.locations import Location
from calibray.training.learners import Trainer
from calibray.training.settings import TrainingSettings

if TYPE_CHECKING:
    from calibray.training.networks.loop import Training

Predict = Callable[[str, Any], pa.Table]
"""Makes a table of one item, on the device of that name."""

# The tables of this many items are held at once.
GPU_ROUND = 256


@dataclass(frozen=True)
class Site:
    """What an experiment works with: `map` for work on CPUs, `train` for a network, and `predict`.

    Attributes:
        device: that of the process that works there.
    """

    map: Mapper
    train: Trainer
    predict: Callable[[Predict, Sequence[Any]], Iterable[pa.Table]]
    device: str = "cpu"


@dataclass(frozen=True, eq=False)
class Work:
    """A stage that is done at a site, in the stage's folder. It `needs` a device, and maybe workers."""

    stage: str
    needs: TrainingSettings
    run: Callable[[Site, Location], BaseModel]


def one_process(device: str = "cpu", workers: Placement | None = None) -> Site:
    """All is done by the calling process, but for training if that has `workers` of its own."""
    return Site(
        map,
        partial(_on_ray_train, lambda done, total: None, workers) if workers else methodcaller("run", device),
        lambda predict, items: map(partial(predict, device), items),
        device,
    )


@contextmanager
def whole_cluster(needs: TrainingSettings, advance: Advance) -> Iterator[Site]:
    """Actors do the work on CPUs, Ray Train trains, and Ray Data predicts unless GPUs can."""
    with ActorPool() as actors:

        def train(training: Training) -> None:
            actors.release()
            _on_ray_train(advance, None, training)

        def predict(function: Predict, items: Sequence[Any]) -> Iterator[pa.Table]:
            actors.release()
            return predict_on_cluster(needs, function, items)

        yield Site(partial(actors.map, progress=advance), train, predict)


def on_actors(actors: ActorPool, needs: TrainingSettings, advance: Advance) -> Site:
    """For short pieces of work in a row, which new workers would take longer to start than to do."""
    mapper = partial(actors.map, progress=advance)

    def predict(function: Predict, items: Sequence[Any]) -> Iterable[pa.Table]:
        if not allocate(for_prediction(needs), len(items)).gpu_share:
            return mapper(partial(function, "cpu"), items)
        actors.release()
        return predict_on_cluster(needs, function, items)

    return replace(one_process(), map=mapper, predict=predict)


def predict_on_cluster(needs: TrainingSettings, predict: Predict, items: Sequence[Any]) -> Iterator[pa.Table]:
    """The items' tables, in order. A model that was trained on GPUs can do without them here."""
    room = allocate(for_prediction(needs), len(items))
    if not room.gpu_share:
        yield from stream(partial(predict, room.device), items)
        return
    with ActorPool(room.count, gpus=room.gpu_share) as pool:
        for start in range(0, len(items), GPU_ROUND):
            yield from pool.map(partial(predict, room.device), items[start : start + GPU_ROUND])


def for_prediction(needs: TrainingSettings) -> TrainingSettings:
    return TrainingSettings(device="cpu" if needs.device == "cpu" else "auto")


def has_several_workers(needs: TrainingSettings) -> bool:
    return (needs.workers or 1) > 1


def execute(
    run: Run,
    label: str,
    record: type[Record],
    works: Sequence[Work],
    is_current: Callable[[Record], bool] = lambda record: True,
) -> list[Record]:
    """The records of independent stages, of which those that are missing are run.

    Records are never of mixed ages: unless all are done and outdated, the outdated stages run again.
    """
    done = {
        each.stage: is_current(run.record(each.stage, record)) for each in works if run.is_done(each.stage)
    }
    is_all_outdated = len(done) == len(works) and not any(done.values())
    missing = [each for each in works if not (is_all_outdated or done.get(each.stage))]
    run.is_disposable = False
    # A Ray Train run takes longer to start than a small network to train, so it is kept for those that
    # have the cluster to themselves, or ask for several workers.
    alone = [each for each in missing if len(works) == 1 or has_several_workers(each.needs)]
    with run.bars.step(f"{label} ({len(missing)} of {len(works)} to run)") as advance:
        for each in alone:
            with run.bars.step(each.stage) as progress, whole_cluster(each.needs, progress) as site:
                _commit(site, (run.stage_folder(each.stage), each))
        for device in "gpu", "auto", "cpu":
            if group := [each for each in missing if each not in alone and each.needs.device == device]:
                room = allocate(group[0].needs, len(group))
                with ActorPool(room.count if room.gpu_share else None, gpus=room.gpu_share) as pool:
                    stages = [(run.stage_folder(each.stage), each) for each in group]
                    pool.map(partial(_commit, one_process(room.device)), stages, advance)
    return [run.record(each.stage, record) for each in works]


def _commit(site: Site, stage: tuple[Location, Work]) -> None:
    folder, work = stage
    commit_stage(folder, partial(work.run, site))


def _on_ray_train(advance: Advance, workers: Placement | None, training: Training) -> None:
    # Ray Train and PyTorch load only when a job has a network.
    from calibray.cluster.train import train

    if not training.is_finished():
        train(training, advance, workers)
