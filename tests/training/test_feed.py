from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibray.storage.columns import to_array
from calibray.training.networks.feed import Feed

ROWS = 300


@pytest.fixture(scope="module")
def data(stored):
    ids = np.arange(ROWS)[:, None]
    return stored(ids, -ids)


def ids(feed, steps, rank=0, workers=1, stream=map):
    # Short windows, so that an epoch has several.
    with mock.patch("calibray.training.networks.feed.WINDOW_ROWS", 100):
        batches = list(feed.batches(steps, rank, workers, stream))
    for batch in batches:
        np.testing.assert_array_equal(to_array(batch["inputs"]), -to_array(batch["theta"]))
    return np.array([to_array(batch["inputs"])[:, 0] for batch in batches])


@settings(max_examples=15)
@given(batch=st.integers(5, 400), workers=st.integers(2, 5), seed=st.integers(0, 9))
def test_workers_share_the_very_batches_of_one(data, batch, workers, seed):
    feed = Feed(data, data, "x", batch, seed)
    steps = range(2 * feed.steps_per_sweep)
    alone = ids(feed, steps)
    np.testing.assert_array_equal(
        np.hstack([ids(feed, steps, rank, workers) for rank in range(workers)]), alone
    )
    for epoch in np.split(alone, 2):
        assert len(np.unique(epoch)) == epoch.size > ROWS - feed.batch_rows


def test_epochs_and_seeds_differ_and_sorted_rows_are_mixed(data):
    first, second = np.split(ids(Feed(data, data, "x", 30, 0), range(20)), 2)
    assert (first != second).mean() > 0.9
    assert (first != ids(Feed(data, data, "x", 30, 1), range(10))).mean() > 0.9
    assert np.ptp(first, axis=1).min() > 0.7 * ROWS


@settings(max_examples=15)
@given(start=st.integers(0, 29))
def test_any_step_resumes_even_through_a_stream_that_cuts_tables(data, start):
    def cutting(read, windows):
        return (table.slice(at, 17) for table in map(read, windows) for at in range(0, len(table), 17))

    feed = Feed(data, data, "x", 30, 0)
    np.testing.assert_array_equal(ids(feed, range(start, 30), stream=cutting), ids(feed, range(30))[start:])


def test_validation_drops_no_row(data):
    feed = Feed(data, data, "x", 30, 0)
    seen = [to_array(batch["inputs"]) for rank in range(4) for batch in feed.validation_batches(rank, 4)]
    assert sorted(np.concatenate(seen)[:, 0]) == list(range(ROWS))
