"""What an experiment's model does on a few rows, by which a run notices that its code has changed."""

import json
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray import BUILT_IN_PROBLEMS
from calibray.guards.batches import check_row_by_row
from calibray.pipeline.experiment import Experiment
from calibray.pipeline.inputs import REPLAY_ROWS, input_column
from calibray.pipeline.splits import Role
from calibray.runs.stages import Run
from calibray.training.predictions import Predictor


def watch_training(run: Run, name: str, experiments: Sequence[Experiment], results: Sequence[str]) -> None:
    """Delete the `results` if these experiments, all on one model, would now learn anything else."""
    if run.own_module is None:
        return
    basis = [
        [each.learner.signature]
        + [(rows.fingerprint, rows.encodings.get(each.model)) for rows in each.split.origins.values()]
        for each in experiments
    ]
    steps = partial(_first_steps, [each for each in experiments if not each.reused])
    run.watch(f"training-{name}", f"model {experiments[0].model}", steps, results, json.dumps(basis))


def watch_predictions(run: Run, experiment: Experiment, predictor: Predictor, results: Sequence[str]) -> None:
    """Some changes show only under trained weights. A calibration is of no use after those."""
    if run.own_module is None:
        return
    inputs, predictor = (
        _first_rows(experiment, Role.CALIBRATION)["inputs"].combine_chunks(),
        predictor.on("cpu"),
    )
    check_predictor(experiment, predictor)

    def moments() -> NDArray[np.float64]:
        found = predictor.predict(inputs)
        assert found.covariance is not None
        return np.column_stack([found.mean, np.sqrt(np.einsum("nii->ni", found.covariance))])

    def resolution(moments: NDArray[np.float64]) -> NDArray[np.float64]:
        """A hundredth of a predicted deviation is then tolerated."""
        return 10 * np.tile(np.hsplit(moments, 2)[1], 2)

    subject = f"what model {experiment.model} predicts"
    run.watch(f"predictions-{experiment.name}", subject, moments, results, resolution=resolution)


def check_predictor(experiment: Experiment, predictor: Predictor) -> None:
    """Refuse a user's model whose answer for a row depends on the rest of its batch."""
    if experiment.problem not in BUILT_IN_PROBLEMS:
        inputs = _first_rows(experiment, Role.TEST)["inputs"].combine_chunks()
        subject = f"model {experiment.model}"
        check_row_by_row(lambda rows: predictor.predict(inputs[:rows]).mean, len(inputs), subject)


def _first_steps(experiments: Sequence[Experiment]) -> NDArray[np.float64]:
    outcomes = [np.zeros((REPLAY_ROWS, 1))]
    for each in experiments:
        rows = _first_rows(each, Role.TRAIN)
        try:
            with warnings.catch_warnings(action="ignore"):
                outcomes.append(each.learner.replay(rows))
        except Exception:
            # The rows may be too few for it. If the fault is its own, the training itself reports it.
            outcomes.append(np.full((REPLAY_ROWS, 1), np.nan))
    return np.column_stack(outcomes)


def _first_rows(experiment: Experiment, role: Role) -> pa.Table:
    """`inputs` and `theta`, repeated if there are too few."""
    (chunk, mask), *_ = experiment.split.chunks(role)
    chosen = np.resize(np.flatnonzero(mask), REPLAY_ROWS)
    batch = next(chunk.batches(chosen.max() + 1, [input_column(experiment.model), "theta"]))
    return batch.table.take(chosen).rename_columns(["inputs", "theta"])
