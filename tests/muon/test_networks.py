from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from calibray.errors import InputError
from calibray.muon.detector import Detector
from calibray.muon.events import Deposits, Events
from calibray.muon.merging import coarser, merged
from calibray.muon.networks import cnn, frame
from calibray.muon.networks.direction import Direction
from calibray.muon.networks.folding import FoldedConvolution
from calibray.muon.networks.track import AlongZ, Parabola
from calibray.muon.sections import Section
from calibray.muon.simulation import Simulation
from calibray.muon.task import MuonTask
from calibray.storage.columns import to_column
from calibray.storage.datasets import Batch
from calibray.storage.locations import Location

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module")
def events():
    return next(Simulation(events=40, seed=3, spectrum="log").batches())


def model_for(name, detector, **settings):
    return MuonTask(detector=detector, bounds=(50, 8000), models={name: settings}).model(name)


def in_cells(events, cells):
    return merged(events, coarser(events.detector, [Section(cells=cells)]))


def mirrored(events, axis):
    flipped = np.flip(np.arange(events.detector.cell_count).reshape(events.detector.cells), axis).ravel()
    rows = [(flipped[each.cell], each.deposit) for each in map(events.__getitem__, range(len(events)))]
    ordered = [Deposits(np.sort(cell), deposit[np.argsort(cell)]) for cell, deposit in rows]
    return Events.from_deposits(ordered, events.detector)


@pytest.mark.parametrize("axis", [1, 2])
def test_a_mirror_image_has_the_same_frame(events, axis):
    # Stored deposits are rounded, and a tie between two paths could break either way.
    jitter = np.random.default_rng(0).uniform(0.99, 1.01, len(events.deposit)).astype(np.float32)
    events = replace(events, deposit=events.deposit * jitter)
    own, other = (frame.track_frame(each)[..., : frame.TRUTH] for each in (events, mirrored(events, axis)))
    np.testing.assert_allclose(own, other, atol=0.01)


def test_the_frame_keeps_each_layers_energy_and_follows_the_true_path(events):
    frames = frame.track_frame(events).astype(float)
    layers = np.zeros((len(events), 50))
    np.add.at(layers, (events.event_of_hit(), events.cell // 1024), events.deposit)
    found = (np.exp(frames[..., : frame.COUNT]) - frame.FAINT).sum(2) * frame.IONISATION_GEV_PER_MM * 40.64
    np.testing.assert_allclose(found, layers, rtol=0.005)
    # A muon that scatters little is anywhere in the cell that was found: uniform, with a deviation of 1/√12.
    miss = (frames[..., frame.TRUTH] - frames[..., frame.DRIFT])[events.energy > 200]
    assert miss.std() == pytest.approx(12**-0.5, rel=0.25)


@pytest.mark.parametrize(("layers", "spacing"), [(1, 1), (2, 2), (7, 1), (7, 2)])
def test_a_convolution_along_z_weighs_the_layers_before_at_and_after(layers, spacing):
    convolution, state = AlongZ(5, 4, spacing), torch.randn(3, layers, 5)
    padded = F.pad(state, (0, 0, spacing, spacing))
    side_by_side = torch.cat([padded[:, :layers], state, padded[:, 2 * spacing :]], 2)
    torch.testing.assert_close(convolution(state), convolution.linear(side_by_side))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "cells"), [("track", (50, 32, 32)), ("track", ((1, 4), (3, 1, 1, 3), 1)), ("cnn", (5, 8, 4))]
)
def test_bfloat16_keeps_the_gradient_and_never_touches_a_prediction(events, name, cells, device):
    torch.manual_seed(0)
    model = model_for(name, (own := in_cells(events, cells)).detector)
    batch = pa.table({"inputs": model.encode(own), "theta": to_column(events.energy[:, None].astype(float))})
    network, gradients, means = model.learner.build().to(device), [], []
    for network.is_mixed in False, True:
        network.train().zero_grad()
        network(batch).mean().backward()
        gradients.append(torch.cat([each.grad.flatten() for each in network.parameters()]))
        means.append(network.predict(batch["inputs"].combine_chunks()).mean)
    assert 0 < (gradients[1] - gradients[0]).norm() < 0.03 * gradients[0].norm()
    assert np.array_equal(*means)


@given(grid=st.tuples(*[st.integers(1, 9)] * 3), inputs=st.sampled_from([1, 8, 12]), halves=st.booleans())
def test_a_convolutions_gradient_is_right_in_bfloat16_on_any_grid(grid, inputs, halves):
    torch.manual_seed(0)
    layer = FoldedConvolution(inputs, 18, *((4, 2, 2) if halves else (3, 1, 1)))
    state, gradients = cnn._channels_last(torch.randn(8, inputs, *grid)), []
    for is_mixed in False, True:
        with torch.autocast("cpu", torch.bfloat16, is_mixed):
            gradients += torch.autograd.grad(layer(state).float().square().sum(), layer.weight)
    assert (gradients[1] - gradients[0]).norm() < 0.02 * gradients[0].norm()


def test_the_fit_is_weighted_least_squares():
    rng = np.random.default_rng(0)
    depth, x, weight = np.linspace(0, 1, 50), rng.normal(size=50), rng.uniform(1, 30, 50)
    (bend, start), covariance = np.polyfit(depth**2, x, 1, w=np.sqrt(weight), cov="unscaled")
    fit = Parabola.fit(torch.tensor(depth), torch.tensor(x)[None], torch.tensor(weight).log()[None])
    np.testing.assert_allclose(fit.path[0], start + bend * depth**2, atol=1e-4)
    np.testing.assert_allclose(
        [1 / fit.information.item(), fit.variance[0, 0]], np.diag(covariance), rtol=1e-3
    )


def test_with_a_slope_it_is_the_posterior_under_the_slopes_prior():
    rng = np.random.default_rng(0)
    depth, x, weight = np.linspace(0, 1, 50), rng.normal(size=50), rng.uniform(1, 30, 50)
    basis = np.vander(depth, 3)
    covariance = np.linalg.inv(basis.T * weight @ basis + np.diag([0.005, 0.3**-2, 0]))
    best = covariance @ basis.T @ (weight * x)
    fit = Parabola.fit(torch.tensor(depth), torch.tensor(x)[None], torch.tensor(weight).log()[None], 0.3)
    np.testing.assert_allclose([fit.bend.item(), 1 / fit.information.item()], [best[0], covariance[0, 0]])
    np.testing.assert_allclose(fit.path[0], basis @ best)
    np.testing.assert_allclose(fit.variance[0], np.diag(basis @ covariance @ basis.T))


@pytest.mark.parametrize("beam", [{"tilt_mrad": 8}, {"angle_spread_mrad": 8, "tracker_mrad": 0.05}])
def test_a_known_direction_is_not_taken_for_a_bend(beam):
    simulation = Simulation(events=20, energy_gev=(2000, 2000), **beam)
    [events] = simulation.batches()
    model = model_for("track", events.detector, direction=Direction.under(simulation))
    network = model.learner.build()
    [layers] = network.collate(model.encode(events))
    # The field bends these muons by 0.65 mm, and their direction moves them by 16.
    assert network._read(*network._parts(layers))[1][0].bend.abs().median() < 1.5
    assert (layers[..., frame.TRUTH] - layers[..., frame.DRIFT]).std() < 0.4


def test_a_model_that_reads_a_tracker_needs_its_column(events):
    direction = {"spread_mrad": 1, "tracker_mrad": 0.1}
    task = MuonTask(detector=events.detector, bounds=(50, 8000), models={"track": {"direction": direction}})
    with pytest.raises(InputError, match="has no direction_mrad"):
        task.observe(Batch(events.to_table(), Location("a"), 0))
    assert task.observe(Batch(task.watch.probes(), Location("a"), 0)).direction_mrad is not None


@pytest.mark.parametrize("name", ["cnn", "track"])
@pytest.mark.parametrize(
    "cells", [(1, 1, 1), (50, 1, 1), (1, 32, 32), (5, 8, 2), (50, 32, 32), ((1, 4), (3, 1, 1, 3), 1)]
)
def test_any_segmentation_and_empty_events_give_finite_losses_that_ignore_other_rows(events, name, cells):
    empty = Deposits(np.int32([]), np.float32([]))
    some = in_cells(Events.from_deposits([events[0], empty, events[1]], events.detector), cells)
    model = model_for(name, some.detector)
    batch = pa.table({"inputs": model.encode(some), "theta": to_column(np.array([[50.0], [900], [8000]]))})
    network = model.learner.build()
    losses = network(batch)
    losses.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    torch.testing.assert_close(network(batch[2:]), losses[2:], rtol=1e-4, atol=1e-5)


STATIONS = [
    Section(cells=(3, (9, *[1] * 14, 9), 2), depth=3),
    Section(cells=((1, 2), 1, 1), depth=18),
    Section(cells=(4, 32, 4), depth=4),
]


def test_unequal_cells_keep_the_energy_and_measure_the_track_in_millimetres(events):
    detector = coarser(events.detector, STATIONS)
    frames = frame.track_frame(merged(events, detector)).astype(float)
    share, depth, across, up = np.moveaxis(frames[..., -frame.GEOMETRY :], 2, 0)
    np.testing.assert_allclose(share[0] * 25, [1, 1, 1, 6, 12, 1, 1, 1, 1], rtol=1e-3)
    np.testing.assert_allclose(depth[0] * 2082 - 50, 2032 * (share[0].cumsum() - share[0] / 2), atol=2)
    assert (np.median(across, 0).tolist(), up[0].tolist()) == (
        [1, 1, 1, 32, 32, 1, 1, 1, 1],
        [2] * 3 + [4] * 2 + [1] * 4,
    )
    found = (np.exp(frames[..., : frame.COUNT]) - frame.FAINT).sum(2) * share * 2032
    np.testing.assert_allclose(found.sum(1) * frame.IONISATION_GEV_PER_MM, events.total(), rtol=0.005)
    miss = (frames[..., frame.TRUTH] - frames[..., frame.DRIFT])[events.energy > 200]
    assert miss[:, [0, 1, 2, 5, 6, 7, 8]].std() == pytest.approx(12**-0.5, rel=0.25)


@pytest.mark.parametrize("direction", [None, Direction(spread_mrad=1)])
def test_layers_of_zeros_change_no_loss(events, direction):
    some = merged(events, coarser(events.detector, STATIONS))
    network = model_for("track", some.detector, direction=direction).learner.build()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    own, theta = frame.track_frame(some, direction), to_column(events.energy[:, None])
    plain, padded = (
        network(pa.table({"inputs": to_column(each), "theta": theta}))
        for each in (own, np.pad(own, [(0, 0), (0, 5), (0, 0)]))
    )
    torch.testing.assert_close(plain, padded, rtol=1e-4, atol=1e-4)


def test_the_truth_changes_training_but_no_prediction(events):
    model = model_for("track", events.detector)
    network, theta = model.learner.build(), to_column(events.energy[:, None])
    known, blind = (model.encode(each) for each in (events, replace(events, x=None)))
    assert not torch.allclose(
        *(network(pa.table({"inputs": each, "theta": theta})) for each in (known, blind))
    )
    assert network.predict(known).to_table() == network.predict(blind).to_table()


def test_the_cnn_has_the_papers_grids_and_carries_the_energy():
    network, grids = model_for("cnn", Detector()).learner.build(), []
    for stage in network.stages:
        stage.register_forward_hook(lambda _, given, state: grids.append((*state.shape[1:], given[1])))
    network.predict(pa.array([{"cell": np.int32([0, 51199]), "deposit": np.float32([3, 4])}]))
    assert [grid[:4] for grid in grids] == [(8, 26, 17, 17), (12, 14, 9, 9), (18, 8, 5, 5), (27, 5, 3, 3)]
    for *_, energy in grids:
        assert ((3 * energy).expm1() * cnn.DEPOSIT_SCALE_GEV).sum() == pytest.approx(7, rel=1e-4)


@pytest.mark.parametrize("batch_norm", [False, True])
def test_a_tuned_block_computes_the_plain_one(batch_norm):
    block, state, energy = (
        cnn.ResidualBlock(8, batch_norm),
        torch.randn(2, 8, 6, 5, 5),
        torch.rand(2, 1, 6, 5, 5),
    )
    torch.nn.init.normal_(block.second.weight, std=0.1)

    def activated(tensor):
        return F.silu(F.batch_norm(tensor, None, None, training=True) if batch_norm else tensor)

    weight = torch.cat([block.first.weight, block.from_energy.weight], 1)
    hidden = F.conv3d(torch.cat([activated(state), energy], 1), weight, block.first.bias, padding=1)
    change = block.second(activated(hidden))
    gate = block.excite(F.silu(block.squeeze(change.mean((2, 3, 4))))).sigmoid()
    torch.testing.assert_close(block(state, energy), state + gate[..., None, None, None] * change)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("kernel", "stride", "padding"), [(3, 1, 1), (4, 2, 2)])
@pytest.mark.parametrize(("inputs", "grid"), [(1, (1, 1, 1)), (3, (5, 4, 7)), (1, (2, 3, 8))])
def test_folding_keeps_the_outputs_and_gradients_of_conv3d(device, kernel, stride, padding, inputs, grid):
    layer = FoldedConvolution(inputs, 5, kernel, stride, padding).to(device, torch.float64)
    state = torch.randn(2, inputs, *grid, device=device, dtype=torch.float64, requires_grad=True)
    expected = F.conv3d(state, layer.weight, layer.bias, stride, padding)
    upstream = torch.randn_like(expected)
    results = [
        [y, *torch.autograd.grad(y, [state, *layer.parameters()], upstream)]
        for y in (layer.folded(state), expected)
    ]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("cells", [(1, 1, 1), (5, 8, 2)])
def test_the_published_cnn_reads_the_28_features_and_predicts_each_event_alone(events, cells):
    empty = Deposits(np.int32([]), np.float32([]))
    some = in_cells(Events.from_deposits([events[0], empty, events[1]], events.detector), cells)
    model = model_for("cnn", some.detector, batch_norm=True, features=True)
    inputs, network = model.encode(some), model.learner.build()
    assert inputs.field("features") == model_for("features", some.detector).encode(some)
    network(pa.table({"inputs": inputs, "theta": to_column(events.energy[:3, None])})).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    assert network.dense[0].weight.grad[:, -28:].any()
    np.testing.assert_allclose(network.predict(inputs[2:]).mean, network.predict(inputs).mean[2:], rtol=1e-5)


def test_a_cnn_without_the_options_has_the_weights_that_stored_ones_have():
    weights = model_for("cnn", Detector()).learner.build().state_dict()
    assert (len(weights), sum(each.numel() for each in weights.values())) == (126, 377_465)


@pytest.mark.parametrize("option", ["batch_norm", "features"])
def test_a_batch_of_one_cannot_be_normalised(option):
    with pytest.raises(ValueError, match="batch_size: batch normalisation needs at least 2"):
        model_for("cnn", Detector(), training={"batch_size": 1}, **{option: True})


def test_the_hard_cut_follows_the_thickness_of_a_layer():
    """Plain ionisation stays below the cut in thick layers, where it is far above 0.1 GeV a cell."""
    cell = np.arange(50, dtype=np.int32) * 1024
    events = Events.from_deposits(
        [Deposits(cell, np.full(50, gev, np.float32)) for gev in (0.04, 0.2)], Detector()
    )
    for coarse in (in_cells(events, (5, 4, 4)), events):
        [ionisation], [showers] = model_for("sum", coarse.detector).encode(coarse).to_pylist()
        assert ionisation == 0 < showers
