import pytest
import torch

from calibray.errors import InputError
from calibray.pipeline.inputs import Inputs
from calibray.pipeline.problems import find_problem
from calibray.pipeline.saved.folders import PredictorRecord, write_model
from calibray.runs.jobs import JobFile
from calibray.runs.stages import Run
from calibray.storage.locations import Location
from calibray.studies.loading import job_of
from calibray.training.networks.learner import NetworkPredictor

FIRST_SETTINGS = {"epochs", "batch_size", "learning_rate", "warm_up", "weight_decay", "workers", "device"}


@pytest.mark.parametrize(
    ("job", "name", "key"),
    [("muon-quick", "track", "models.track.training"), ("examples/resonance.yaml", "neural", "training")],
)
def test_a_model_that_is_older_than_some_settings_has_their_defaults(
    tmp_path, request, monkeypatch, job, name, key
):
    def reusing(*settings):
        found = job_of(JobFile.read(job, settings))
        setup = find_problem(found.problem).setup(found)
        return setup.varied(found.model_copy(update={"reuse": [str(tmp_path)]}))

    monkeypatch.chdir(request.config.rootpath)
    setup, run = reusing(), Run(Location.of(tmp_path / "new"), None, False)
    description = setup.task.description(name)
    settings = description["models"][name] if "models" in description else description
    settings["training"] = {key: settings["training"][key] for key in FIRST_SETTINGS}
    description.pop("settings", None)
    record = PredictorRecord(problem=setup.job.problem, model=name, description=description, calibrated_on=[])
    network = setup.task.model(name).learner.build()
    write_model(Location.of(tmp_path / "models" / name), None, record, NetworkPredictor(network))
    found, _ = setup.experiment(run, name, Inputs({}, {})).fit(None, None)
    torch.testing.assert_close(found.network.state_dict(), network.state_dict())
    with pytest.raises(InputError, match="other settings"):
        reusing(f"{key}.optimiser=muon").experiment(run, name, Inputs({}, {}))
