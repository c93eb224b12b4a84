import os
from functools import partial

import pyarrow as pa
import pytest

from calibray.cluster.pool import ActorPool
from calibray.cluster.resources import Node, Placement, place
from calibray.cluster.streams import feed, stream
from calibray.errors import CalibrayError, InputError
from calibray.training.settings import TrainingSettings


def test_the_pool_keeps_order_and_outlives_an_actor_quietly(cluster, tmp_path, capsys):
    def square(number):
        if number == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return number**2, os.getpid()

    with ActorPool() as pool:
        squares, processes = zip(*pool.map(square, range(8)), strict=True)
    assert squares == tuple(number**2 for number in range(8))
    assert (tmp_path / "died").exists()
    assert os.getpid() not in processes
    assert capsys.readouterr() == ("", "")


def test_an_item_that_kills_every_actor_ends_the_work(cluster, monkeypatch):
    monkeypatch.setattr("calibray.cluster.pool.RETRIES", 1)
    with ActorPool() as pool, pytest.raises(CalibrayError, match="2 workers died on the same"):
        pool.map(os._exit, [1])


@pytest.mark.parametrize("through", [stream, partial(feed, ahead=3), partial(feed, ahead=4)])
def test_a_stream_keeps_order(cluster, through):
    tables = through(lambda number: pa.table({"n": [number] * number}), range(1, 9))
    assert pa.concat_tables(tables)["n"].to_pylist() == [n for n in range(1, 9) for _ in range(n)]


def test_a_workers_refusal_comes_home_as_it_was(cluster):
    def refuse(item):
        raise InputError(f"row {item}: bad")

    with pytest.raises(InputError, match=r"^row 4: bad$"):
        list(stream(refuse, [4]))
    with ActorPool() as pool, pytest.raises(InputError, match=r"^row 5: bad$"):
        pool.map(refuse, [5])


@pytest.mark.parametrize(
    ("settings", "nodes", "expected"),
    [
        ({}, [Node(2, 0)], Placement(2, 1, False)),
        ({}, [Node(1, 0)], Placement(1, 1, False)),
        ({}, [Node(64, 0)], Placement(4, 8, False)),
        ({}, [Node(4, 0), Node(8, 2), Node(8, 2)], Placement(4, 4, True)),
        ({"device": "cpu", "workers": 2}, [Node(4, 1)], Placement(2, 2, False)),
    ],
)
def test_workers_fit_the_cluster(settings, nodes, expected):
    assert place(TrainingSettings(**settings), nodes) == expected


@pytest.mark.parametrize("settings", [{"workers": 3}, {"device": "gpu"}])
def test_what_cannot_fit_is_refused(settings):
    with pytest.raises(InputError, match="has 2 CPUs and 0 GPUs"):
        place(TrainingSettings(**settings), [Node(2, 0)])
