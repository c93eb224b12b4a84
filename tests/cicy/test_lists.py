from itertools import islice

import numpy as np
import pyarrow.parquet as pq
import pytest

from calibray.cicy.canonical import canonical_forms
from calibray.cicy.enumeration.closure import connected_by_rows, direct_products, is_listed
from calibray.cicy.enumeration.filters import are_redundant
from calibray.cicy.enumeration.seeds import seeds_by_rows
from calibray.cicy.enumeration.splitting import effective_splits
from calibray.cicy.kernels import distinct, unpadded
from calibray.cicy.lists import cached_list
from calibray.cicy.reading.validation import valid_batch
from calibray.cicy.summary import describe
from calibray.storage.datasets import Dataset


def test_the_threefolds_are_the_published_ones_with_the_published_labels(
    published, threefolds, threefold_batch
):
    forms = canonical_forms(valid_batch(entry["conf"] for entry in published))
    theirs = {
        form.tobytes(): (entry["h11"] or None, entry["h21"] or None, entry["euler"])
        for form, entry in zip(forms, published, strict=True)
    }
    rows = threefolds.select(["h11", "h21", "euler"]).to_pylist()
    ours = {form.tobytes(): tuple(row.values()) for form, row in zip(threefold_batch, rows, strict=True)}
    assert len(ours) == len(threefolds) == 7890
    assert ours == theirs


def test_the_threefolds_have_the_published_counts(threefolds, threefold_batch):
    assert (len(threefolds), threefolds["h11"].null_count, threefolds["h21"].null_count) == (7890, 22, 22)
    assert threefold_batch.shape[1:] == (12, 15)
    assert len(threefolds.drop_null().group_by(["h11", "h21"]).aggregate([])) == 265
    assert np.array_equal(canonical_forms(threefold_batch), threefold_batch)


@pytest.mark.parametrize(("d", "before", "after"), [(3, 728, 191), (4, 14_356, 3_244)])
def test_seeds_before_and_after_the_filters(d, before, after):
    redundant = np.concatenate([are_redundant(np.array(seeds)) for seeds in seeds_by_rows(d)])
    assert (len(redundant), (~redundant).sum()) == (before, after)


def test_the_small_fourfolds_and_the_products():
    assert [len(level) for level in islice(connected_by_rows(4), 4)] == [7, 117, 932, 4925]
    assert len(direct_products(4)) == 15_813


def test_membership_agrees_with_the_list_on_every_unfiltered_threefold(threefolds, threefold_batch):
    members = {unpadded(q).tobytes() + bytes(unpadded(q).shape) for q in threefold_batch[:-22]}
    seeds, verdicts = seeds_by_rows(3), []
    level = np.array(next(seeds))
    while len(level):
        for q in map(unpadded, level):
            verdicts.append(is_listed(q))
            assert verdicts[-1] == (q.tobytes() + bytes(q.shape) in members)
        level = distinct([*islice(seeds, 1), effective_splits(level)])
    assert (len(verdicts), sum(verdicts)) == (24_654, 7_868)


def test_the_cache_is_built_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = cached_list(3)
    written = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.parquet")}
    assert cached_list(3) == folder
    assert written == {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.parquet")}
    assert sum(pq.read_metadata(file).num_rows for file in written) == 7890


def test_the_command_refuses_another_dimension_or_another_list(cli, tmp_path, threefold_folder):
    outcome = cli("data", "enumerate", "cicy", "--dimension", 5, "--out", tmp_path / "list")
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert "3 or 4" in outcome.stderr
    assert cli("data", "enumerate", "cicy", "--dimension", 4, "--out", threefold_folder).status == 2
    assert "7,890" in cli("data", "enumerate", "cicy", "--dimension", 3, "--out", threefold_folder).stdout


def test_the_summary_gives_each_distribution(threefold_folder):
    lines = describe(Dataset.open(threefold_folder))
    assert (lines["configurations"], lines["labelled"], lines["direct products"]) == ("7,890", "7,868", "22")
    assert lines["h11"].startswith("1 to 19")
    assert lines["h11 counts"].startswith("1: 5; 2: 36; 3: 155;")
    assert lines["h21"].startswith("15 to 101")
    assert "h31" not in lines
