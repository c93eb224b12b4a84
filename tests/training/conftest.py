import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from calibray.storage.columns import to_column
from calibray.storage.datasets import Dataset


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """Store inputs and θ as a run does, in row groups of uneven size."""

    def store(x, theta, **weighting):
        file = tmp_path_factory.mktemp("rows") / "part.parquet"
        columns = {"x": to_column(np.asarray(x)), "theta": to_column(np.asarray(theta, float))}
        pq.write_table(pa.table(columns | weighting), file, row_group_size=37)
        return Dataset.open(file)

    return store
