"""Observations that are any number of events: from a simulator, from tables, and through the guards."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from torch import nn

import calibray
from calibray import EventLists
from calibray.pipeline.own.event_columns import read_event_lists
from calibray.storage.datasets import Batch
from calibray.storage.locations import Location
from calibray.storage.tables import read_table

RATE = [calibray.Parameter("rate", (0.2, 12))]
NET = calibray.SetModule(lambda: nn.Sequential(nn.Linear(2, 8), nn.SiLU()), features=8, components=1)


def simulate(theta, rng):
    """The number of events tells the rate, and so does the first of each one's two numbers."""
    return [rng.normal([rate, 0], [4, 1], (rng.poisson(rate), 2)) for rate in theta[:, 0]]


class Counting(calibray.Settings):
    def encode(self, lists):
        return [len(events) for events in lists]

    def model(self):
        return calibray.Estimator(LinearRegression())


PROBLEM = calibray.Problem(RATE, {"net": NET, "counting": Counting()}, simulate)


@pytest.fixture(scope="module")
def run(in_this_process, tmp_path_factory):
    with in_this_process(actors=True):
        out = tmp_path_factory.mktemp("lists")
        return calibray.run(PROBLEM, 9000, out, training={"epochs": 5}, calibration={"rounds": 1})


def test_a_pooled_network_is_as_good_as_the_exact_posterior(run):
    rng, grid = np.random.default_rng(1), np.linspace(0.2, 12, 200)
    theta = rng.uniform(0.2, 12, (1000, 1))
    lists = simulate(theta, rng)
    logs = np.array([len(x) * np.log(grid) - grid - ((x[:, :1] - grid) ** 2).sum(0) / 32 for x in lists])
    exact = np.exp(logs) @ grid / np.exp(logs).sum(1)
    net, counting = (np.std(run.models[name].predict(lists) - theta[:, 0]) for name in ("net", "counting"))
    assert net < 1.05 * np.std(exact - theta[:, 0]) < 0.8 * counting
    assert run.models["net"].confidence_sets(lists).contains(theta[:, 0]).mean() > 0.64


def test_arrays_frames_and_files_give_the_same_sets(run, tmp_path):
    lists = [[[5.0, 0.5], [7.5, -1.0], [2.0, 0.0]], [], [[1.0, 0.25]]]
    model = run.models["net"]
    expected = model.confidence_sets(lists).upper
    assert expected[1] < 4 < expected[0]
    assert model.confidence_sets([lists[0][::-1]]).upper == pytest.approx(expected[0], rel=1e-4)
    assert model.confidence_sets([[]]).upper == pytest.approx(expected[1], rel=1e-4)
    assert model.confidence_sets(pd.DataFrame({"x": lists})).upper == pytest.approx(expected)
    pq.write_table(pa.table({"x": lists}), tmp_path / "new.parquet")
    pd.DataFrame({"X": map(json.dumps, lists)}).to_csv(tmp_path / "new.csv", index=False)
    for name in "new.parquet", "new.csv":
        calibray.predict(run.folder / "models/net", tmp_path / name, tmp_path / "sets.csv", problem=PROBLEM)
        assert read_table(tmp_path / "sets.csv")["upper"].to_pylist() == pytest.approx(expected)


def test_the_guards_watch_the_events_their_number_and_the_code(run):
    model, lists = run.models["net"], simulate(np.full((300, 1), 6.0), np.random.default_rng(2))
    assert not model.confidence_sets(lists).is_withheld.any()
    assert not model.confidence_sets(
        simulate(np.full((300, 1), 0.2), np.random.default_rng(2))
    ).is_withheld.any()
    [crowded] = model.confidence_sets([np.concatenate(lists[:60])]).reason
    assert "the number of events is too high" in crowded
    with pytest.raises(calibray.InputError, match=r"unlike the calibration's rows.*x\[1\]"):
        model.confidence_sets([events * [1, 1000] for events in lists])
    with pytest.raises(calibray.InputError, match=r"row 2: its events have shape \(\), but the model's have"):
        model.confidence_sets([[], [1.0, 2.0]])
    changed = calibray.SetModule(lambda: nn.Sequential(nn.Linear(2, 8), nn.Tanh()), 8, 1)
    with pytest.raises(calibray.InputError, match="code has changed"):
        calibray.load_model(run.folder / "models/net", calibray.Problem(RATE, {"net": changed}))


def test_copies_in_tables_are_merged_and_overlap_is_refused(no_actors, tmp_path):
    rng = np.random.default_rng(3)
    theta = rng.uniform(0.2, 12, (900, 1))
    table = pa.table({"rate": theta[:, 0], "x": [each.tolist() for each in simulate(theta, rng)]})
    pq.write_table(pa.concat_tables([table[:600]] * 2), tmp_path / "twice.parquet")
    pq.write_table(table[500:], tmp_path / "other.parquet")
    settings = {"data": {"path": tmp_path / "twice.parquet"}, "models": ["counting"]}
    assert calibray.run(PROBLEM, out=tmp_path / "a", **settings).metrics["data"]["inputs"]["left_out"] == 600
    with pytest.raises(calibray.InputError, match="are the same row, and 100 are shared"):
        calibray.run(
            PROBLEM, out=tmp_path / "b", calibration={"path": tmp_path / "other.parquet"}, **settings
        )


@pytest.mark.parametrize(
    ("models", "simulator", "cause"),
    [
        ({"trees": calibray.BoostedTrees()}, simulate, "unless every model is a SetModule"),
        ({"net": NET}, lambda theta, rng: simulate(theta, np.random.default_rng(0)), "the same noise"),
        ({"net": NET}, lambda theta, rng: [[np.nan]] * len(theta), "missing or infinite value at rate = "),
        ({"net": NET}, lambda theta, rng: theta[:, 0], "row 1: shape () is no list of events"),
        ({"net": NET}, lambda theta, rng: EventLists([1.0], [1, 1]), "add up to the 1 events"),
        ({"net": NET}, lambda theta, rng: EventLists.of(theta, theta), "`columns` must name 2"),
    ],
)
def test_a_fault_in_the_simulator_is_named(models, simulator, cause, tmp_path):
    with pytest.raises(calibray.InputError) as refusal:
        calibray.run(calibray.Problem(RATE, models, simulator), out=tmp_path)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["[1]", None], "row 2: column 'x' is empty"),
        (["[[1, 2]]", "[]", "[[1]]"], "row 3: the events in column 'x' must all have as many"),
        (["[1]", "[1, oops]"], "row 2, column 'x'"),
        (["[1]", "[[1]]"], "must hold lists of numbers"),
        (["[[[1]]]"], "must hold lists of numbers"),
        ([1.0], "must hold a list of events"),
    ],
)
def test_a_bad_cell_is_named(cells, cause):
    with pytest.raises(calibray.InputError, match=cause):
        read_event_lists(Batch(pa.table({"x": cells}), Location("a.csv"), 0), ["x"])


@given(st.lists(st.lists(st.integers(-9, 9), max_size=4), min_size=1, max_size=6))
def test_an_observations_answer_is_its_own_in_any_company_and_order(lists):
    torch.manual_seed(0)
    network = calibray.SetModule(lambda: nn.Linear(1, 3), 3, context=1).network(RATE)
    together = EventLists.of(lists, context=np.arange(len(lists)))
    alone = [EventLists.of([each[::-1]], [row]).packed() for row, each in enumerate(lists)]
    expected = np.concatenate([network.predict(each).mean for each in alone])
    assert network.predict(together.packed()).mean == pytest.approx(expected, abs=1e-4)
    assert network.predict(together[::-1].packed()).mean == pytest.approx(expected[::-1], abs=1e-4)
