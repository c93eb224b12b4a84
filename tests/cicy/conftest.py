import json

import pyarrow.parquet as pq
import pytest

from calibray.cicy.lists import write_list
from calibray.cicy.reading.validation import valid_batch


@pytest.fixture(scope="session")
def threefold_folder(tmp_path_factory):
    return write_list(3, tmp_path_factory.mktemp("cicy") / "threefolds").path


@pytest.fixture(scope="session")
def threefolds(threefold_folder):
    return pq.read_table(threefold_folder)


@pytest.fixture(scope="session")
def threefold_batch(threefolds):
    return valid_batch(threefolds["matrix"])


@pytest.fixture(scope="session")
def published(shared_data):
    """The entries of the published three-fold list. Each row of `conf` starts with its n."""
    return json.loads((shared_data / "cicy" / "threefolds.json").read_text())["entries"]
