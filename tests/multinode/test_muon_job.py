"""The muon job on three nodes, with and without faults, against the same job on one machine."""

import json

import numpy as np
import pytest

from calibray.storage.columns import to_array
from calibray.storage.commits import is_committed
from calibray.storage.datasets import Dataset

STAGES = ["simulate-calibration", "inputs", "train-sum", "predict-sum", "train-track", "predict-track"]
STAGES += ["calibrate-sum", "diagnose-sum", "intervals-sum"]


def assert_same_as_alone(lab, folder):
    alone, other_seed = lab.alone("muons.yaml", 0), lab.alone("muons.yaml", 1)
    assert Dataset.open(folder / "data").digests == Dataset.open(alone / "data").digests
    held_out = [f"calibration-inputs/{role}" for role in ("calibration", "test", "boundary")]
    for part in ("inputs/train", "inputs/validation", *held_out):
        # The rest says which file a row is from.
        columns = ["theta", "identity", "inputs:sum", "inputs:track"]
        here, there = (Dataset.open(run / f"stages/{part}").read(columns) for run in (folder, alone))
        for name in columns:
            np.testing.assert_array_equal(to_array(here[name]), to_array(there[name]))
    found, expected, other = (
        json.loads((run / "metrics.json").read_bytes())["models"] for run in (folder, alone, other_seed)
    )
    assert found["sum"] == expected["sum"]
    for name in ("rmse", "mean_length"):
        value, spread = expected["track"][name], abs(other["track"][name] - expected["track"][name])
        print(
            f"track {name}: {found['track'][name]} on three nodes, {value} on one; seeds differ by {spread}"
        )
        assert found["track"][name] == pytest.approx(value, abs=spread)


def test_it_uses_every_node_and_gives_the_result_of_one(lab):
    done = lab.calibray("submit", "muons.yaml", "--address", lab.url, "--out", lab.bucket, "--wait")
    id = done.stdout.split()[0]
    assert "train-track: done" in done.stdout
    assert f"Report: {lab.bucket}/report.html" in done.stdout
    assert len(lab.nodes_used(id, "_Worker")) == len(lab.nodes_used(id, "RayTrainWorker")) == 3
    assert f"{id}: succeeded" in lab.calibray("status", "--address", lab.url).stdout
    assert_same_as_alone(lab, lab.bucket)


def test_it_outlives_a_training_worker_a_node_and_a_calibration_actor(lab):
    stages = lab.bucket / "stages"
    step = stages / "train-track/status/step"
    id = lab.submit("muons.yaml", lab.bucket)
    lab.until(step.is_file, id)
    lab.freeze_at_work("ray::RayTrainWorker", 2).kill()
    lab.until(lambda: "starts again from its latest checkpoint, on 3 worker" in lab.log(id), id, every=0.5)
    step.delete()
    lab.until(step.is_file, id)
    lab.machines("--cut", 3)
    try:
        lab.until((stages / "calibrate-sum/_unfinished.json").is_file, id)
        lab.until(lambda: lab.freeze_at_work("ray::_Worker.call", 1, 2), id, every=0.01).kill()
        log = lab.finish(id)
    finally:
        lab.machines("--start", 3)
    assert "starts again from its latest checkpoint, on 2 worker" in log
    assert "a worker died" in log.partition("predict-track: done")[2].partition("calibrate-track: done")[0]
    assert_same_as_alone(lab, lab.bucket)


def test_the_same_command_goes_on_after_the_driver_is_killed_in_each_stage(lab):
    stages, finished = lab.bucket / "stages", {}

    def assert_none_repeated():
        for stage in STAGES:
            if stage in finished or is_committed(stages / stage):
                timing = (stages / stage / "timing.json").read_bytes()
                assert finished.setdefault(stage, timing) == timing

    for stage in STAGES:
        id = lab.submit("muons.yaml", lab.bucket)
        sign = stages / stage / ("status/step" if stage == "train-track" else "_unfinished.json")
        [driver] = lab.until(lambda: lab.processes(1, "python -m calibray run"), id, every=0.5)
        lab.until(sign.is_file, id, every=0.02)
        driver.suspend()
        lab.kill_driver(id)
        assert not is_committed(stages / stage), f"the kill came too late for {stage}"
        assert_none_repeated()
    log = lab.finish(lab.submit("muons.yaml", lab.bucket))
    assert all(f"{stage}: already done" in log for stage in STAGES[:-1])
    assert_none_repeated()
    assert_same_as_alone(lab, lab.bucket)
