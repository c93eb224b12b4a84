"""What earlier versions stored still opens, and gives the answers that it gave then.

Each archive holds `data`, small `models` of every kind but `cnn`, whose weights are too large to keep, and
each model's `answers` to that data. Never make one again: a new format gets a new archive beside it.
"""

import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from calibray.storage.tables import read_table


def flat(column):
    return pc.list_flatten(column, recursive=True) if pa.types.is_nested(column.type) else column


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("*-format-*.tar.xz")), ids=lambda each: each.name
)
def test_stored_models_give_the_same_answers_to_stored_data(archive, cli, tmp_path):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    models = sorted((tmp_path / "models").iterdir())
    assert models
    for model in models:
        out = tmp_path / f"{model.name}.parquet"
        outcome = cli("predict", model, tmp_path / "data", "--out", out)
        assert outcome.status == 0, outcome.stderr
        now, then = read_table(out), read_table(tmp_path / "answers" / out.name)
        for name in then.column_names:
            found, expected = flat(now[name]), flat(then[name])
            if pa.types.is_floating(expected.type):
                # Processors round a network's sums differently, which can move a set's end by a GeV.
                np.testing.assert_allclose(found, expected, 1e-3, 2, err_msg=f"{model.name}: {name}")
            else:
                assert found.to_pylist() == expected.to_pylist(), f"{model.name}: {name}"
