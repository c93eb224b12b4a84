"""The model that an experiment has saved, for the process that ran it."""

import tempfile

from calibray.cluster.executor import one_process
from calibray.errors import InputError
from calibray.pipeline.experiment import Experiment
from calibray.pipeline.saved.calibrated_model import CalibratedModel
from calibray.pipeline.saved.folders import PredictorRecord
from calibray.storage.locations import Location
from calibray.training.predictions import Predictor


def saved_model(experiment: Experiment, predictor: Predictor | None, kind: str) -> CalibratedModel:
    """An estimator that was not stored is fitted again, and must then give the answers that it gave."""
    folder, watch = experiment.folder(kind), experiment.task.watch
    assert watch is not None
    record = PredictorRecord.read(folder)
    if predictor is not None:
        unstored = None if experiment.learner.can_store else predictor
        return CalibratedModel.read(watch.reader, record, folder, unstored)
    with tempfile.TemporaryDirectory(prefix="calibray-") as scratch:
        predictor, _ = experiment.fit(one_process(), Location.of(scratch))
    refusal = InputError(
        f"{folder}: its estimator was not stored, and a new fit does not give the same answers: "
        "give the problem's Estimator `save` and `load`, or its regressor a `random_state`"
    )
    try:
        model = CalibratedModel.read(watch.reader, record, folder, predictor)
    except InputError as error:
        raise refusal from error
    if model.safeguards.probes is None:
        raise refusal
    return model
