"""Event files for TensorBoard. Each is written whole, since an object store cannot append to a file."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter

from calibray.storage.locations import Location
from calibray.training.history import Epoch


def write_curves(folder: Location, epochs: Sequence[Epoch], written: int) -> None:
    """Add the epochs after the first `written` to the learning curves."""
    points = [
        (number, summary.scalar(tag, value))
        for number, epoch in enumerate(epochs[written:], written + 1)
        for tag, value in {
            "loss/training": epoch.training_loss,
            "loss/validation": epoch.validation_loss,
            **{f"validation/{name}": score for name, score in epoch.scores.items()},
        }.items()
    ]
    if points:
        _write(folder, "curves", points)


def write_result(folder: Location, settings: Mapping[str, Any], tag: str, value: float, epoch: int) -> None:
    """Add a trial's settings and its result after this epoch, for the table of hyperparameters."""
    plain = {
        key: each if isinstance(each, str | int | float) else json.dumps(each)
        for key, each in settings.items()
    }
    _, start, _ = summary.hparams(plain, {})
    _write(folder, "result", [(epoch, start), (epoch, summary.scalar(tag, value))])


def _write(folder: Location, kind: str, points: Sequence[tuple[int, Any]]) -> None:
    # TensorBoard reads a folder's files in the order of their names.
    file = folder / f"events.out.tfevents.{points[0][0]:010d}.{kind}"
    with file.staged() as path, closing(RecordWriter(str(path))) as writer:
        for step, point in points:
            writer.write(Event(wall_time=time.time(), step=step, summary=point).SerializeToString())
