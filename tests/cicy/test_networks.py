from functools import partial

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from calibray.cicy.hodge import labels
from calibray.cicy.kernels import joined
from calibray.cicy.networks import circuit
from calibray.cicy.networks.convolution import WholeAxisConvolution
from calibray.cicy.networks.settings import EquivariantSettings, MinerSettings
from calibray.cicy.reading.nesting import MatrixError
from calibray.cicy.reading.validation import valid_batch
from calibray.storage.columns import to_column
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.training.networks.checkpoints import read_outcome
from calibray.training.networks.learner import NetworkLearner

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
SMALL = {
    "miner": partial(MinerSettings, filter_share=0.03),
    "equivariant": partial(EquivariantSettings, blocks=2),
}


@pytest.fixture(scope="module")
def listed(threefolds, threefold_batch):
    """The connected three-folds, shuffled."""
    return np.random.default_rng(0).permutation(threefold_batch[threefolds["h11"].is_valid().to_numpy()])


def training_of(model, listed, folder, rows):
    datasets = []
    folder.mkdir(exist_ok=True)
    for name, batch in (("train", listed[:rows]), ("validation", listed[-300:])):
        numbers = labels(batch, all_listed=True)
        theta = np.column_stack([numbers["h11"], numbers["h21"]]).astype(float)
        table = pa.table({"x": model.encode(batch, 3), "theta": to_column(theta)})
        pq.write_table(table, folder / f"{name}.parquet")
        datasets.append(Dataset.open(folder / f"{name}.parquet"))
    learner = NetworkLearner(partial(model.build, 3), model.training)
    return learner.training(*datasets, "x", 0, Location.of(folder))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("length", [1, 2, 3, 12, 15, 16, 20])
def test_the_convolution_has_the_outputs_and_gradients_of_conv2d(length, device):
    torch.manual_seed(length)
    layer = WholeAxisConvolution(length, 6, 5).to(device)
    layer.bias.data.normal_()
    state = torch.randn(length, 4, 3, 6, device=device, requires_grad=True)
    kernel = layer.weight.double().permute(2, 1, 0)[..., None]
    image = state.double().permute(2, 3, 0, 1)
    expected = F.conv2d(image, kernel, layer.bias.double(), padding="same").permute(2, 3, 0, 1).float()
    found, upstream = layer(state), torch.randn_like(expected)
    results = [
        [y, *torch.autograd.grad(y, [state, *layer.parameters()], upstream)] for y in (found, expected)
    ]
    torch.testing.assert_close(*results, rtol=1e-4, atol=2e-5)


def test_the_miner_has_the_published_size():
    assert sum(each.numel() for each in MinerSettings().build(4).parameters()) == pytest.approx(
        13e6, rel=0.05
    )


def test_bfloat16_keeps_the_direction_of_the_miners_gradient_and_never_touches_a_prediction(listed):
    torch.manual_seed(0)
    model, gradients = SMALL["miner"](), []
    network, inputs = model.build(3), model.encode(listed[:32], 3)
    for network.is_mixed in False, True:
        torch.manual_seed(1)
        network.zero_grad()
        network.losses(torch.full((32, 2), 9), *network.collate(inputs)).mean().backward()
        gradients.append(torch.cat([each.grad.flatten() for each in network.parameters()]))
    # Rounding moves units across a ReLU's corner, so this is far looser than for the muon networks.
    assert 0.75 < F.cosine_similarity(*gradients, dim=0) < 1
    rounded = network.predict(inputs).covariance
    network.is_mixed = False
    assert np.array_equal(rounded, network.predict(inputs).covariance)


def test_the_miner_refuses_a_batch_that_it_cannot_normalise():
    with pytest.raises(ValueError, match="batch_size: batch normalisation needs at least 2"):
        MinerSettings(training={"batch_size": 1})


def test_the_miner_refuses_a_matrix_beyond_its_padding():
    chain = np.eye(13, 14, dtype=np.int8) + np.eye(13, 14, 1, dtype=np.int8)
    with pytest.raises(MatrixError, match=r"matrix 2: .* 12 rows"):
        MinerSettings().encode(joined([valid_batch([[[5]]]), chain[None]]), 3)


@pytest.mark.parametrize("name", SMALL)
@settings(max_examples=15)
@given(seed=st.integers(0, 2**32 - 1))
def test_order_padding_and_neighbours_change_no_output(listed, name, seed):
    rng, model = np.random.default_rng(seed), SMALL[name]()
    torch.manual_seed(0)
    network, batch = model.build(3).eval(), rng.choice(listed, 4)
    # Untrained, the miner's last ReLU hides half of its outputs.
    for parameter_name, parameter in network.named_parameters():
        parameter.data += parameter_name.endswith("layers.3.bias")
    matrix = batch[0][batch[0].any(1)][:, batch[0].any(0)]
    permuted = rng.permutation(rng.permutation(matrix), axis=1)[None]
    first, again = (network.outputs(*network.collate(model.encode(each, 3))) for each in (batch, permuted))
    torch.testing.assert_close(again[0], first[0], rtol=1e-4, atol=1e-4)
    assert not torch.equal(first[0], first[1])


def test_the_circuit_finds_the_bridges_and_cuts_that_networkx_does(listed):
    # Listed matrices of zeros and ones seldom have a bridge.
    dumbbell = np.array([[1, 1, 0, 0, 0], [1, 1, 1, 0, 0], [0, 0, 1, 1, 1], [0, 0, 0, 1, 1]], np.int8)
    simple = [dumbbell] + [matrix for matrix in listed[:150] if matrix.max() == 1]
    bridges = cuts = 0
    for matrix in simple:
        found = circuit.circuits(circuit.entry_column(matrix[None]))
        wires = [(f"row {r}", f"column {a}") for r, a in np.argwhere(matrix)]
        graph = nx.Graph(wires)
        is_bridge = [not nx.is_connected(nx.restricted_view(graph, [], [wire])) for wire in wires]
        assert found.features[:, circuit.LOCAL_FEATURES + 9].tolist() == is_bridge
        for i, j in np.argwhere(~np.eye(len(wires), dtype=bool))[::7]:
            is_cut = not nx.is_connected(nx.restricted_view(graph, [], [wires[i], wires[j]]))
            start, stop = found.starts[circuit.CHANNELS * i + 4 :][:2]
            in_series = circuit.CHANNELS * j + 4 in found.senders[start:stop]
            assert in_series == (is_cut and not is_bridge[i] and not is_bridge[j])
            cuts += in_series
        bridges += sum(is_bridge)
    assert bridges >= 2
    assert cuts > 5


def test_the_blocks_of_a_product_are_circuits_of_their_own():
    torus, surface = np.array([[1, 1], [1, 1], [1, 2]], np.int8), np.array([[2, 1], [1, 3]], np.int8)
    product = np.block([[torus, np.zeros((3, 2), np.int8)], [np.zeros((2, 2), np.int8), surface]])
    whole, apart = (
        circuit.circuits(circuit.entry_column(batch))
        for batch in (product[None], joined([torus[None], surface[None]]))
    )
    np.testing.assert_allclose(whole.features, apart.features, atol=1e-5)
    np.testing.assert_array_equal(whole.senders, apart.senders)


def test_h22_follows_from_the_rounded_outputs():
    head = EquivariantSettings().build(4).head
    assert head.predict(torch.tensor([[1.2, -0.7, 425.6]])).mean.tolist() == [[1, 0, 426, 1752]]


@pytest.mark.parametrize("device", DEVICES)
def test_the_equivariant_network_soon_passes_the_published_h21(listed, tmp_path, device):
    model = EquivariantSettings(blocks=2, training={"epochs": 2, "batch_size": 64, "learning_rate": 0.008})
    scores = training_of(model, listed, tmp_path, 7000).run(device).epochs[-1].scores
    assert scores["h11"] > 0.9
    assert scores["h21"] > 0.6


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", SMALL)
def test_a_killed_run_ends_where_an_unbroken_one_does(listed, tmp_path, monkeypatch, name, device):
    # A rate this high makes plateaus, and so a schedule that depends on the history.
    training = {"epochs": 5, "batch_size": 8, "epoch_rows": 24, "schedule": "plateau", "plateau_epochs": 1}
    model = SMALL[name](training=training | {"learning_rate": 0.03 if name == "miner" else 0.01})
    whole, broken = (training_of(model, listed, tmp_path / each, 50) for each in "ab")
    unbroken = whole.run(device)
    monkeypatch.setattr("calibray.training.networks.loop.CHECKPOINT_SECONDS", -1)

    def kill(step, steps):
        if step >= 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        broken.run(device, progress=kill)
    resumed = broken.run(device)
    # A GPU adds in no fixed order.
    tolerance = 0 if device == "cpu" else 1e-2
    losses = [[each.validation_loss for each in history.epochs] for history in (resumed, unbroken)]
    np.testing.assert_allclose(*losses, rtol=tolerance)
    if device == "cpu":
        torch.testing.assert_close(
            read_outcome(broken.checkpoint)[0], read_outcome(whole.checkpoint)[0], rtol=0, atol=0
        )


@pytest.mark.parametrize("device", DEVICES[1:])
def test_a_replayed_step_trains_as_a_fresh_one_does(listed, tmp_path, monkeypatch, device):
    monkeypatch.setattr("calibray.cicy.networks.miner.DROPOUT", 0.0)
    model = SMALL["miner"](training={"epochs": 2})
    replayed = training_of(model, listed, tmp_path / "replayed", 256).run(device)
    monkeypatch.setattr("calibray.cicy.networks.miner.Miner.is_static", False)
    fresh = training_of(model, listed, tmp_path / "fresh", 256).run(device)
    for found, expected in zip(replayed.epochs, fresh.epochs, strict=True):
        assert found.training_loss == pytest.approx(expected.training_loss, rel=1e-3)
        assert found.validation_loss == pytest.approx(expected.validation_loss, rel=1e-3)
