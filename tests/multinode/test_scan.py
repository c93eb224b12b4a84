"""A scan on three nodes, whose driver is killed, against the same scan on one machine."""

import json

import pytest

from calibray.storage.commits import is_committed


def test_it_uses_every_node_resumes_and_screens_as_one_machine_does(lab):
    alone, first = lab.alone("scan.yaml", 0), lab.submit("scan.yaml", lab.bucket)
    lab.until(lambda: is_committed(lab.bucket / "stages/scan-round-1-0000"), first)
    lab.kill_driver(first)
    log = lab.finish(second := lab.submit("scan.yaml", lab.bucket))
    assert "scan-network (0 of 1 to run)" in log
    assert "scan-round-1 (4 of 4 to run)" not in log
    assert len(lab.nodes_used(second, "_Worker")) == 3
    found, expected = (json.loads((run / "metrics.json").read_bytes()) for run in (lab.bucket, alone))
    # The second round's designs follow from a ranking, which rounding may change.
    for name, design in list(expected["screened"].items())[:40]:
        assert found["screened"][name]["by_range"] == pytest.approx(design["by_range"], rel=0.01)
    assert found["designs"][found["chosen"]]["channels"] <= 20
