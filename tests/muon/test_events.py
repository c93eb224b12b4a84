import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibray.errors import InputError
from calibray.muon.detector import Detector
from calibray.muon.events import Events
from calibray.muon.files import read_events, rounded, write_tables
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location

SMALL = Detector(cells=(4, 3, 2))
GOOD = {
    "cell": [[0, 5], [], [2, 3, 23]],
    "deposit": [[1.0, 2.0], [], [0.5, 0.0, 4.0]],
    "energy": [9.0, 8.0, 7.0],
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cell": [[0, 5], [], [2, 3, 24]]}, "row 13: cell 24 is outside the detector"),
        ({"cell": [[-1, 5], [], [2, 3, 23]]}, "row 11: cell -1 is outside the detector"),
        ({"cell": [[0, 2**32 + 1], [], [2, 3, 23]]}, "row 11: cell 4294967297 is outside"),
        ({"cell": [[0, 5], [], [3, 2, 23]]}, "row 13: cell 2 follows 3"),
        ({"cell": [[5, 5], [], [2, 3, 23]]}, "row 11: cell 5 is repeated"),
        ({"cell": [[0, 5], None, [2, 3, 23]]}, "row 12: cell is null"),
        ({"cell": [[0, 5], [], [None, 3, 23]]}, "row 13: cell holds a null"),
        ({"cell": [[0.0, 5.0], [], [2.0, 3.0, 23.0]]}, "column cell must hold lists of integers"),
        ({"cell": [1, 2, 3]}, "column cell must hold lists of integers"),
        ({"deposit": [["1", "2"], [], ["1", "2", "3"]]}, "column deposit must hold lists of numbers"),
        ({"deposit": [[1.0, 2.0], [], [-0.5, 0.0, 4.0]]}, "row 13: the deposit in cell 2 is negative"),
        ({"deposit": [[1.0, np.nan], [], [0.5, 0.0, 4.0]]}, "row 11: the deposit in cell 5 is NaN"),
        ({"deposit": [[1.0, np.inf], [], [0.5, 0.0, 4.0]]}, "row 11: the deposit in cell 5 is too large"),
        ({"deposit": [[1.0, 2.0], [0.5], [0.0, 4.0]]}, "row 12: has 0 cells but 1 deposits"),
        ({"energy": [9.0, np.nan, 7.0]}, "row 12: energy is nan"),
        ({"energy": [9.0, 8.0, -1.0]}, "row 13: energy is -1"),
        ({"energy": [9.0, None, 7.0]}, "row 12: energy is null"),
        ({"energy": ["9", "8", "7"]}, "column energy must hold numbers"),
        ({"charge": [1, 0, -1]}, "row 12: charge is 0"),
        ({"x": [1.0, 2.0, np.inf]}, "row 13: x is inf"),
    ],
)
def test_a_fault_is_refused_with_its_file_row_and_cause(change, message):
    with pytest.raises(InputError) as refusal:
        Events.from_table(pa.table(GOOD | change), SMALL, "a.parquet", first_row=10)
    assert str(refusal.value).startswith(f"a.parquet: {message}")


def test_a_missing_column_is_named():
    with pytest.raises(InputError, match=r"has no column deposit \(it has cell, energy\)"):
        Events.from_table(pa.table(GOOD).drop_columns("deposit"), SMALL, "a")


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list])
@pytest.mark.parametrize(
    ("whole", "real"), [("uint8", "float16"), ("uint64", "float64"), ("int16", "float32")]
)
def test_any_width_is_read_from_sliced_and_chunked_tables(kind, whole, real):
    types = {
        "cell": kind(pa.type_for_alias(whole)),
        "deposit": kind(pa.type_for_alias(real)),
        "energy": pa.int32(),
    }
    table = pa.table(GOOD).cast(pa.schema(types))
    events = Events.from_table(pa.concat_tables([table, table]).slice(1, 3), SMALL, "a")
    assert events.offsets.tolist() == [0, 0, 3, 5]
    assert events.cell.tolist() == [2, 3, 23, 0, 5]
    assert events.deposit.tolist() == [0.5, 0, 4, 1, 2]
    assert events.energy.tolist() == [8, 7, 9]


def test_events_without_hits_and_tables_without_events_are_valid():
    assert Events.from_table(pa.table({"cell": [[]], "deposit": [[]]}), SMALL, "a").total().tolist() == [0]
    assert len(Events.from_table(pa.table(GOOD)[:0], SMALL, "a")) == 0


@pytest.mark.parametrize("detector", [SMALL, Detector(cells=(100, 64, 64))])
def test_a_file_gives_back_what_was_written(tmp_path, detector):
    last = detector.cell_count - 1
    events = Events.from_table(pa.table(GOOD | {"cell": [[0, 5], [], [2, 3, last]]}), detector, "a")
    write_tables([events.to_table("mine")], Location.of(tmp_path / "a.parquet"))
    [read] = read_events(Dataset.open(tmp_path))
    assert read.detector == detector
    assert read.cell.tolist() == [0, 5, 2, 3, last]
    assert read.to_table().equals(events.to_table())


@given(st.floats(2.0**-60, 2.0**30, width=32))
def test_rounding_errs_by_one_part_in_256_at_most(value):
    assert abs(rounded(np.float32([value]))[0] / value - 1) <= 2**-8


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "does not name its detector; `calibray data import` adds it"),
        ({"detector": "{"}, "detector metadata: Invalid JSON"),
        ({"detector": json.dumps({"cells": [4, 3, 2]})}, "detector metadata: field_tesla is missing"),
        (
            {"detector": json.dumps(SMALL.model_dump() | {"cells": [4, 0, 2]})},
            "cells.1: Input should be greater",
        ),
        ({"detector": json.dumps(SMALL.model_dump() | {"cells": [9999] * 3})}, "the limit is 67,108,864"),
    ],
)
def test_info_refuses_data_without_a_whole_geometry(cli, tmp_path, metadata, message):
    pq.write_table(pa.table(GOOD, metadata=metadata), tmp_path / "a.parquet")
    outcome = cli("data", "info", tmp_path)
    assert outcome.status == 2
    assert message in outcome.stderr


def test_info_refuses_a_folder_of_two_detectors(cli, tmp_path):
    for name, detector in {"a": SMALL, "b": Detector()}.items():
        pq.write_table(pa.table(GOOD, metadata=detector.metadata()), tmp_path / f"{name}.parquet")
    assert "b.parquet: is from another detector" in cli("data", "info", tmp_path).stderr


def test_info_counts_what_is_there(cli, tmp_path):
    table = pa.table(GOOD | {"energy": [9.0, None, 7.0]}, metadata=SMALL.metadata())
    pq.write_table(table, tmp_path / "a.parquet")
    lines = [" ".join(line.split()) for line in cli("data", "info", tmp_path).stdout.splitlines()]
    assert "true energy, GeV 7 to 9, median 8, mean 8" in lines
    assert "deposited, GeV 0 to 4.5, median 3, mean 2.5" in lines
    assert {"events 3", "without a hit 1", "without a true energy 1"} <= set(lines)
