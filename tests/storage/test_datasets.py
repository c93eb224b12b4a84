import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from calibray.errors import InputError
from calibray.storage.columns import to_array, to_column
from calibray.storage.datasets import Dataset


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    for name, rows in {"a": range(25), "b": range(0), "c": range(25, 60)}.items():
        pq.write_table(
            pa.table({"id": pa.array(rows, pa.int64())}), folder / f"{name}.parquet", row_group_size=7
        )
    (folder / "notes.txt").write_text("not data")
    return folder


@given(chunk_rows=st.integers(1, 80), batch_rows=st.integers(1, 30))
def test_chunks_give_every_row_once_with_its_place(folder, chunk_rows, batch_rows):
    batches = [
        batch for chunk in Dataset.open(folder).chunks(chunk_rows) for batch in chunk.batches(batch_rows)
    ]
    assert [row for batch in batches for row in batch.table["id"].to_pylist()] == list(range(60))
    for batch in batches:
        assert batch.table["id"][0].as_py() == batch.first_row + (25 if batch.file.name == "c.parquet" else 0)


def test_the_fingerprint_follows_content_not_place(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert Dataset.open(copy).fingerprint() == Dataset.open(folder).fingerprint()
    pq.write_table(pa.table({"id": range(1, 26)}), copy / "a.parquet", row_group_size=7)
    assert Dataset.open(copy).fingerprint() != Dataset.open(folder).fingerprint()


def test_damage_is_named(folder, tmp_path):
    content = (folder / "a.parquet").read_bytes()
    (tmp_path / "cut.parquet").write_bytes(content[:-20])
    (tmp_path / "holed.parquet").write_bytes(content[:4] + bytes(60) + content[64:])
    for name in ("cut", "holed"):
        with pytest.raises(InputError, match=f"{name}.parquet: is not a readable Parquet file"):
            Dataset.open(tmp_path / f"{name}.parquet").read()


def test_a_repeated_column_is_refused(tmp_path):
    pq.write_table(pa.table([[1], [2]], ["energy", "energy"]), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="two columns are named 'energy'"):
        Dataset.open(tmp_path)


@given(arrays(np.float32, array_shapes(max_dims=4), elements=st.floats(-9, 9, width=32)), st.integers(0, 3))
def test_arrays_survive_a_column_and_its_slices(array, start):
    np.testing.assert_array_equal(to_array(to_column(array)[start:]), array[start:])
