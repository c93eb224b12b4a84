import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import calibray
from calibray.errors import InputError
from calibray.muon.detector import Detector
from calibray.muon.events import Deposits, Events
from calibray.muon.jobs.campaign import simulate
from calibray.muon.networks.direction import Direction
from calibray.muon.problem import problem
from calibray.muon.readout import Readout
from calibray.muon.shifts.samples import shifted_events
from calibray.muon.simulation import Simulation
from calibray.pipeline.saved.folders import PredictorRecord, write_model
from calibray.runs.jobs import JobFile
from calibray.storage.locations import Location
from calibray.studies.loading import job_of

THIN = Detector(cells=(4, 16, 16), size_mm=(160, 60, 60))
FEW = ["simulation.events=1000", f"simulation.detector={THIN.model_dump_json()}"]


def setup_of(job, *settings):
    return problem.setup(job_of(JobFile.read(job, [*FEW, *settings])))


def saved(folder, events=400, **conditions):
    simulation = Simulation(events=events, detector=THIN, energy_gev=(50, 200), **conditions)
    return simulate(simulation, folder, lambda function, items: list(map(function, items)))


def test_track_takes_its_prior_from_the_events_that_it_learns_from(tmp_path):
    def direction(*settings):
        return setup_of("muon-quick", *settings).task.models.track.direction

    assert direction() is None
    tilted = direction("simulation.angle_spread_mrad=3", "simulation.nuisance.tilt_mrad=[-2, 4]")
    assert (tilted.mean_mrad, tilted.spread_mrad) == pytest.approx((1, 12**0.5))
    ours = saved(tmp_path / "ours", angle_spread_mrad=2, tracker_mrad=0.5)
    assert direction(f"data.path={ours}") == Direction(spread_mrad=2, tracker_mrad=0.5)
    assert direction(f"calibration.path={ours}") is None
    assert direction(f"data.path={ours}", "models.track.direction.spread_mrad=1") == Direction(spread_mrad=1)
    table = pq.read_table(tmp_path / "ours/part-00000.parquet").replace_schema_metadata(THIN.metadata())
    pq.write_table(table, tmp_path / "theirs.parquet")
    assert direction(f"data.path={tmp_path}/theirs.parquet").tracker_mrad == 0.1


def test_a_reused_track_keeps_its_prior(tmp_path):
    task = setup_of("muon-quick").task
    record = PredictorRecord(
        problem="muons", model="track", description=task.description("track"), calibrated_on=[]
    )
    write_model(Location.of(tmp_path / "run/models/track"), None, record, None)
    spread = saved(tmp_path / "spread", angle_spread_mrad=1)
    settings = f"reuse={tmp_path}/run", f"calibration.path={spread}", "simulation.angle_spread_mrad=1"
    assert setup_of("muon-quick", *settings).task.description("track") == record.description


def test_given_events_must_have_the_conditions_that_the_job_states(tmp_path):
    varied = saved(tmp_path / "varied", nuisance={"tilt_mrad": (0, 1)})
    with pytest.raises(InputError, match="simulated with an ideal noise_gev"):
        setup_of("muon-quick", f"calibration.path={varied}", "simulation.noise_gev=0.003")
    with pytest.raises(InputError, match=r"set simulation.nuisance.tilt_mrad to \[0.0, 1.0\]"):
        setup_of("muon-quick", f"data.path={varied}")


def test_no_readout_is_applied_twice(tmp_path):
    job = "segmentation-quick", "designs=[{cells: [1, 1, 1]}, {cells: [2, 2, 2]}]"
    with pytest.raises(InputError, match="would add a second time"):
        setup_of(*job, "simulation.nuisance.noise_gev=[0.002, 0.004]")
    faint = saved(tmp_path / "faint", noise_gev=1e-6)
    exact = next(Simulation(events=250, detector=THIN, energy_gev=(50, 200)).batches())
    pq.write_table(Readout().read(exact, 0).to_table(), tmp_path / "recorded.parquet")
    for path in faint, tmp_path / "recorded.parquet":
        with pytest.raises(InputError, match="would add noise a second time"):
            setup_of(*job, f"data.path={path}")
    assert setup_of(*job, f"data.path={faint}", "readout.ideal=true").likeness(1).noise_gev == 1e-6
    setup, empty = setup_of(*job), Events.from_deposits([Deposits(np.int32([]), np.float32([]))] * 4000, THIN)
    noise = setup.read_out(empty, setup.likeness(1).conditions, 0)
    assert noise.detector.cells == (2, 2, 2)
    assert noise.deposit.min() == pytest.approx(3 * Readout().noise(noise.detector), rel=0.02)


def test_each_shift_changes_one_thing_and_reads_out_once():
    conditions = {"energy_scale": 0.8, "nuisance": {"tilt_mrad": (-1, 1)}}
    samples = dict(
        shifted_events(Simulation(events=30, detector=THIN, **conditions), setup_of("muon-quick").read_out)
    )
    plain, lower = samples["none"], samples["energy_scale from 0.8 to 0.75"]
    np.testing.assert_allclose(lower.deposit, plain.deposit * 0.75 / 0.8, rtol=0.01)
    exact = next(Simulation(events=30, detector=THIN, threshold_gev=0).batches())
    np.testing.assert_allclose(plain.deposit, 0.8 * exact.deposit, rtol=0.01)
    assert set(samples["tilt_mrad from 1 to 2"].angle_x_mrad) == {2}
    assert samples["noise_gev from 0 to 0.00298"].deposit.min() > 0.0088


def test_the_table_of_shifts_is_a_stage_that_follows_the_models(in_this_process, tmp_path):
    def finish(*more):
        with in_this_process():
            settings = [*FEW, "simulation.events=4000", "models.track=null", "models.features=null", *more]
            found = calibray.run_job("muon-quick", settings, tmp_path).findings.metrics["what_would_break_it"]
        return found, (tmp_path / "stages/shifts/record.json").stat().st_mtime_ns

    first, made = finish()
    assert [name.split()[0] for name, each in first["shifts"].items() if each["is_refused"]] == ["noise_gev"]
    assert "What would break it" in (tmp_path / "report.html").read_text()
    tested = json.loads((tmp_path / "metrics.json").read_text())["models"]["sum"]["coverage"]
    assert first["shifts"]["none"]["coverage"]["sum"] == pytest.approx(tested, abs=0.12)
    assert finish() == (first, made)
    assert finish("calibration.extra_rows=100")[1] > made
