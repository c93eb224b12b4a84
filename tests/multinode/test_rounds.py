"""Rounds of T′ on three nodes, one of which is lost, against the same job on one machine."""

import json

from calibray.storage.datasets import Dataset


def test_a_round_outlives_a_node_and_gives_the_result_of_one_machine(lab):
    alone, id = lab.alone("rounds.yaml", 0), lab.submit("rounds.yaml", lab.bucket)
    lab.until((lab.bucket / "stages/simulate-round-2/_unfinished.json").is_file, id)
    lab.until(lambda: lab.freeze_at_work("ray::_Worker.call", 3), id, every=0.01)
    lab.machines("--cut", 3)
    try:
        log = lab.finish(id)
    finally:
        lab.machines("--start", 3)
    assert "a worker died" in log.partition("plan-round-2: done")[2].partition("simulate-round-2: done")[0]
    for rows in ("stages/simulate-round-2/rows", "stages/simulate-round-3/rows"):
        assert Dataset.open(lab.bucket / rows).digests == Dataset.open(alone / rows).digests
    found, expected = (json.loads((run / "metrics.json").read_bytes()) for run in (lab.bucket, alone))
    assert (found["models"], found["rounds"]) == (expected["models"], expected["rounds"])
