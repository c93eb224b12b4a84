import pytest
import torch

from calibray.errors import InputError
from calibray.muon.detector import Detector
from calibray.muon.task import MuonTask
from calibray.storage.locations import Location
from calibray.studies.own_problem import OwnProblem, OwnSettings, import_problem
from calibray.studies.saved_models import PredictorRecord, reused_predictor, write_model
from calibray.training.networks.learner import NetworkPredictor

RESONANCE = "examples.resonance:problem"
FIRST_SETTINGS = {"epochs", "batch_size", "learning_rate", "warm_up", "weight_decay", "workers", "device"}


def muons(**training):
    return MuonTask(detector=Detector(), bounds=(50, 8000), models={"track": {"training": training}})


def own(**training):
    return OwnProblem(import_problem(RESONANCE), OwnSettings(shape=(40,), training=training), ["neural"])


@pytest.mark.parametrize(("reference", "make"), [("muons", muons), (RESONANCE, own)])
def test_a_model_that_is_older_than_some_settings_has_their_defaults(
    tmp_path, request, monkeypatch, reference, make
):
    monkeypatch.chdir(request.config.rootpath)
    problem, folder = make(), Location.of(tmp_path)
    [name] = problem.model_names
    record = PredictorRecord.of(reference, problem, name, [])
    settings = record.description["models"]["track"] if reference == "muons" else record.description
    settings["training"] = {key: settings["training"][key] for key in FIRST_SETTINGS}
    network = problem.model(name).learner.build()
    write_model(folder, None, record, NetworkPredictor(network))
    found = reused_predictor(reference, problem, name, folder)
    torch.testing.assert_close(found.network.state_dict(), network.state_dict())
    with pytest.raises(InputError, match="other settings"):
        reused_predictor(reference, make(optimiser="muon"), name, folder)
