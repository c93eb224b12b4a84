import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import calibray
from calibray.cicy.learning.scores import Score
from calibray.cicy.learning.settings import HodgeJob
from calibray.cicy.learning.splits import Folds
from calibray.cicy.lists import write_list
from calibray.runs.jobs import BUILT_IN, JobFile
from calibray.storage.tables import read_table, write_table
from calibray.studies.loading import job_of

TINY = [
    "models.equivariant={width: 8, blocks: 1, training: {epochs: 2, epoch_rows: 640, learning_rate: 0.03}}",
    "models.miner={filter_share: 0.02, training: {epochs: 1, epoch_rows: 64}}",
]
TWO_K3S = [[4, 0], [0, 4]]


def job(**settings):
    return HodgeJob(problem="cicy", dimension=3, models={"equivariant": {}}, **settings)


def flipped(row):
    return row | {"matrix": [degrees[::-1] for degrees in row["matrix"][::-1]]}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Every tenth three-fold. The last two are direct products."""
    table = pq.read_table(write_list(3, tmp_path_factory.mktemp("list") / "list").path)
    return table.select(["matrix", "h11", "h21"]).to_pylist()[::10]


@pytest.fixture(scope="module")
def data(rows, tmp_path_factory):
    file = tmp_path_factory.mktemp("data") / "rows.parquet"
    extra = [*map(flipped, rows[100:140]), rows[5] | {"h21": None}, rows[6] | {"h11": 0, "h21": 0}]
    write_table(pa.Table.from_pylist(rows + extra), file)
    return file


@pytest.fixture(scope="module")
def run(in_this_process, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hodge") / "run"
    with in_this_process(actors=True):
        calibray.run_job(
            "cicy3-quick",
            [*TINY, f"data.path={data}", "shares=[0.8]", "bounds=[h11<=7]", "level=0.9"],
            folder,
        )
    return folder


@pytest.mark.parametrize("name", sorted(path.stem for path in BUILT_IN.glob("cicy*.yaml")))
def test_the_built_in_jobs_are_valid(name):
    assert job_of(JobFile.read(name)).dimension in (3, 4)


@given(st.integers(0, 9), st.floats(0.05, 0.8), st.integers(0, 2**32 - 1))
def test_a_split_is_a_stratified_partition(split, share, seed):
    labels = np.random.default_rng(0).geometric(0.3, (2000, 2))
    settings = job(shares=[share], seed=seed)
    division = Folds(settings, labels).division(settings.points[0], split)
    assert sorted([*division.train, *division.validation, *division.test]) == list(range(2000))
    assert (len(division.train), len(division.validation)) == (pytest.approx(2000 * share, abs=1), 200)
    trained = Counter(labels[division.train, 1])
    for h21, count in Counter(labels[:, 1]).items():
        assert trained[h21] == pytest.approx(share * count, abs=2)


def test_pooled_splits_test_every_matrix_once():
    settings = job(splits=10)
    folds = Folds(settings, np.random.default_rng(0).geometric(0.3, (500, 2)))
    tested = [folds.division(settings.points[0], split).test for split in range(10)]
    assert sorted(np.concatenate(tested)) == list(range(500))


def test_a_bound_keeps_training_and_validation_inside_it():
    labels, settings = np.random.default_rng(0).integers(1, 11, (3000, 2)), job(bounds="h11 ≤ 4")
    division = Folds(settings, labels).division(settings.points[0], 0)
    assert labels[[*division.train, *division.validation], 0].max() == 4
    assert set(np.flatnonzero(labels[:, 0] > 4)) < set(division.test)


def test_scores_pool_by_counting():
    true, predicted = np.array([[1, 5], [1, 6], [2, 6], [3, 6]]), np.array([[1.0, 5], [1, 7], [2, 4], [4, 6]])
    halves = [Score.of(["h11", "h21"], true[at], predicted[at], [1, 6]) for at in (slice(2), slice(2, 4))]
    found = Score.pooled(halves, population=4).metrics()
    assert (found["accuracy"], found["baseline"]) == ({"h11": 0.75, "h21": 0.5}, {"h11": 0.5, "h21": 0.75})
    assert (found["all_right"], found["mean_absolute_error"]["h21"]) == (0.25, 0.75)
    assert Score.pooled(halves * 25, population=4).error("h21") == found["accuracy_error"]["h21"]


def test_what_cannot_serve_is_left_out_and_counted(run):
    counts = json.loads((run / "metrics.json").read_text())["data"]
    del counts["fingerprint"]
    assert counts == {"rows": 831, "labelled": 787, "direct_products": 2, "unlabelled": 2, "copies": 40}


@pytest.mark.parametrize(
    ("point", "folder"), [(0, "equivariant"), (1, "equivariant-h11-le-7-split0")], ids=["share", "bound"]
)
def test_the_reported_accuracy_is_that_of_the_saved_model_on_the_test_rows(
    run, rows, tmp_path, point, folder
):
    settings = job_of(JobFile.read(str(run / "job.yaml")))
    labels = np.array([[row["h11"], row["h21"]] for row in rows[:787]])
    test = Folds(settings, labels).division(settings.points[point], 0).test
    write_table(pa.Table.from_pylist([flipped(rows[index]) for index in test]), tmp_path / "test.csv")
    calibray.predict(run / "models" / folder, tmp_path / "test.csv", tmp_path / "out.parquet")
    found = read_table(tmp_path / "out.parquet")
    right = found["h11"].to_numpy() == found["input_h11"].to_numpy()
    model = json.loads((run / "metrics.json").read_text())["models"]["equivariant"]
    reported = model["points"]["h11-le-7"] if point else model
    assert 0 < reported["accuracy"]["h11"] == pytest.approx(right.mean())
    if point:
        assert reported["excluded"]["accuracy"]["h11"] == pytest.approx(right[labels[test, 0] > 7].mean())


def test_an_added_split_is_trained_on_an_actor_and_nothing_again(in_this_process, data, cli, tmp_path):
    command = ["run", "cicy3-quick", f"--set={TINY[0]}", f"--set=data.path={data}", "--out", tmp_path]
    with in_this_process(actors=True):
        assert cli(*command).status == 0
    assert "train-equivariant (1 of 2 to run)" in cli(*command, "--set=splits=2").stderr
    model = json.loads((tmp_path / "metrics.json").read_text())["models"]["equivariant"]
    by_split = [each["accuracy"]["h11"] for each in model["splits"]]
    assert (model["test_rows"], model["accuracy"]["h11"]) == (2 * 79, pytest.approx(np.mean(by_split)))


@pytest.mark.parametrize("model", ["equivariant", "miner"])
def test_predictions_keep_the_order_and_leave_direct_products_empty(run, cli, tmp_path, model):
    matrices = {"007": [[1, 1], [1, 4]], "product": [[3, 0], [0, 4]], "=flipped": [[4, 1], [1, 1]]}
    (tmp_path / "new.json").write_text(
        json.dumps([{"id": key, "matrix": each} for key, each in matrices.items()])
    )
    outcome = cli("predict", run / "models" / model, tmp_path / "new.json", "--out", tmp_path / "out.csv")
    assert (outcome.status, "2 of 3 matrices" in outcome.stdout) == (0, True)
    first, product, last = read_table(tmp_path / "out.csv").to_pylist()
    assert [row["id"] for row in (first, product, last)] == list(matrices)
    assert (first["h11"], first["h21"]) == (last["h11"], last["h21"]) != (product["h11"], product["h21"])
    assert (product["h11"], product["reason"].startswith("direct product")) == (None, True)


@pytest.mark.parametrize(
    ("model", "matrix", "message"),
    [
        ("equivariant", TWO_K3S, "entry 5001: is a four-fold, but the model is for dimension 3"),
        ("miner", [[5, *[1] * 16]], "entry 5001: miner takes at most 12 rows and 15 columns"),
    ],
)
def test_predict_names_the_matrix_that_it_refuses(run, cli, tmp_path, model, matrix, message):
    (tmp_path / "new.json").write_text(json.dumps([[[5]]] * 5000 + [matrix]))
    outcome = cli("predict", run / "models" / model, tmp_path / "new.json", "--out", tmp_path / "out.csv")
    assert (outcome.status, message in outcome.stderr, (tmp_path / "out.csv").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("change", "setting", "message"),
    [
        (lambda rows: [*rows, flipped(rows[9]) | {"h11": 99}], "seed=0", "row 790 are permutations of one"),
        (lambda rows: [*rows, rows[0] | {"h21": -1}], "seed=0", "row 790: h21 must be a whole number"),
        (lambda rows: [*rows, rows[0] | {"matrix": [[6]]}], "seed=0", "row 790: is a four-fold"),
        (lambda rows: [{"matrix": row["matrix"]} for row in rows], "seed=0", "has no column 'h11'"),
        (lambda rows: rows[:12], "seed=0", "too few matrices"),
        (list, "bounds=[h11 < 50]", "h11 < 50 excludes no test matrix"),
        (list, "bounds=[h22 > 300]", "three-folds have only h11 and h21"),
        (list, "bounds=[h11 = 3]", "is not a bound such as"),
        (list, "models.equivariant.loss_weights.h31=1", "models.equivariant.loss_weights"),
        (list, "models.equivariant.loss_weights={h11: 0, h21: 0}", "models.equivariant.loss_weights"),
        (list, "shares=0.9", "less than or equal to 0.8"),
    ],
)
def test_bad_input_is_refused_before_any_training(cluster, rows, cli, tmp_path, change, setting, message):
    write_table(pa.Table.from_pylist(change(rows)), tmp_path / "rows.parquet")
    settings = [f"--set={each}" for each in (TINY[0], setting, f"data.path={tmp_path / 'rows.parquet'}")]
    outcome = cli("run", "cicy3-quick", *settings, "--out", tmp_path / "run")
    assert (outcome.status, (tmp_path / "run").exists()) == (2, False)
    assert message in outcome.stderr


def predicted(cli, model, rows, folder, level):
    write_table(pa.Table.from_pylist(rows), folder / "new.parquet")
    outcome = cli("predict", model, folder / "new.parquet", "--out", folder / "out.csv", f"--level={level}")
    return outcome, read_table(folder / "out.csv").to_pylist() if outcome.status == 0 else None


def test_calibration_rows_neither_train_nor_test_and_are_unwatched_if_they_can_be():
    labels = np.random.default_rng(0).geometric(0.3, (2000, 2))
    for watched, calibrating in (50, 150), (150, 200):
        settings = job(shares=[0.3], validation_rows=watched)
        division = Folds(settings, labels).division(settings.points[0], 0)
        assert len(division.calibration) == calibrating
        assert not set(division.calibration) & {*division.train, *division.test}
        assert len({*division.calibration, *division.validation}) == 200


def test_the_reported_coverage_is_that_of_the_sets_that_predict_writes(run, rows, cli, tmp_path):
    settings = job_of(JobFile.read(str(run / "job.yaml")))
    labels = np.array([[row["h11"], row["h21"]] for row in rows[:787]])
    test = [flipped(rows[index]) for index in Folds(settings, labels).division(settings.points[0], 0).test]
    for model, reported in json.loads((run / "metrics.json").read_text())["models"].items():
        outcome, found = predicted(cli, run / "models" / model, test, tmp_path, 0.9)
        assert "90% sets for 79" in outcome.stdout
        for name in "h11", "h21":
            sets = [json.loads(row[f"{name}_set"]) for row in found]
            assert all(row[name] in each for row, each in zip(found, sets, strict=True))
            covered = np.mean([row[f"input_{name}"] in each for row, each in zip(found, sets, strict=True)])
            assert reported["sets"][name]["coverage"] == pytest.approx(covered)
            assert reported["accuracy"][name] < 0.8 < covered


def test_no_set_is_given_where_none_is_known_to_cover(run, rows, cli, tmp_path):
    given = [{"matrix": each} for each in (rows[300]["matrix"], [[2, 0], [0, 3], [1, 2]])]
    _, [listed, unlisted] = predicted(cli, run / "models/equivariant", given, tmp_path, 0.9)
    assert (listed["reason"], unlisted["h11_set"], unlisted["h11"] is None) == (None, None, False)
    assert "not in the list" in unlisted["reason"]
    _, found = predicted(cli, run / "models/equivariant-h11-le-7-split0", given, tmp_path, 0.9)
    assert all(row["h21_set"] is None and "only matrices with h11 <= 7" in row["reason"] for row in found)
    outcome, _ = predicted(cli, run / "models/equivariant", given, tmp_path, 0.99)
    assert (outcome.status, "needs at least 500 calibration rows" in outcome.stderr) == (2, True)


def test_variants_of_a_network_are_compared_by_their_accuracy(no_actors, data, tmp_path):
    variants = "variants={taught: {}, idle: {models.equivariant.training.learning_rate: 1.0e-9}}"
    calibray.run_job("cicy3-quick", [TINY[0], f"data.path={data}", "study=compare", variants], tmp_path)
    found = json.loads((tmp_path / "metrics.json").read_text())
    taught, idle = (found["variants"][name]["accuracy_by_range"][0] for name in ("taught", "idle"))
    assert found["differences"][0]["gain"] == [pytest.approx(idle - taught)]
    assert taught > idle
    assert "The best is taught" in (tmp_path / "report.html").read_text()
