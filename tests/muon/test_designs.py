from itertools import islice

import numpy as np
import pytest
from pydantic import ValidationError

from calibray.errors import InputError
from calibray.muon.detector import Detector
from calibray.muon.fast.truth import BINS, PATH, STRAIGHT, true_summaries
from calibray.muon.merging import divides
from calibray.muon.readout import Readout
from calibray.muon.scan.candidates import Candidates
from calibray.muon.scan.variations import variations
from calibray.muon.segmentation.costs import Costs
from calibray.muon.segmentation.designs import Design
from calibray.muon.simulation import Simulation
from calibray.runs.jobs import JobFile
from calibray.studies.loading import job_of


@pytest.mark.parametrize(
    ("design", "source"),
    [
        ({"cells": (25, (3, 1, 1, 3), 4), "noise_gev": 1, "field_tesla": 2, "angle_spread_mrad": 1}, {}),
        ({"cells": (7, (2, 4), 8)}, {"detector.cells": (7, 3, 8)}),
        ({"cells": (5, 8, 1), "misalignment_mm": 0.5}, {"detector.cells": (50, 480, 32)}),
        ({"cells": (5, 8, 1), "field_tesla": 0}, {"detector.field_tesla": 0}),
        ({"cells": (5, 8, 1), "length_mm": 900}, {"detector.size_mm": (900, 120, 120)}),
        ({"cells": (5, 8, 1), "angle_spread_mrad": 0}, {"angle_spread_mrad": 0, "paired_spread_mrad": 1}),
    ],
)
def test_a_design_asks_for_new_events_only_where_the_jobs_cannot_serve(design, source):
    found = Design(**design).source(Simulation(events=1, angle_spread_mrad=1), Readout())
    assert found == {f"simulation.{key}": value for key, value in source.items()}


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({}, "either cells or sections"),
        ({"cells": (1, 1, 1), "sections": [{"cells": (1, 1, 1)}]}, "either cells or sections"),
        ({"cells": ((9973, 1), (9967, 1), 9)}, "the limit is"),
        ({"cells": (1, (2, 0), 1)}, "greater than or equal to 1"),
        ({"cells": (1, 1, 1), "name": "../up"}, "pattern"),
    ],
)
def test_an_impossible_design_is_refused(design, message):
    with pytest.raises(ValidationError, match=message):
        Design(**design)


@pytest.mark.parametrize(("shared", "own"), [(1, 0), (1, 3), (0, 2)])
def test_a_paired_beam_has_the_same_muons_and_losses_at_its_own_angles(shared, own):
    first, second = (
        next(Simulation(events=250, energy_gev=(500, 600), detector={"cells": (1, 1, 1)}, **beam).batches())
        for beam in ({"angle_spread_mrad": shared}, {"angle_spread_mrad": own, "paired_spread_mrad": shared})
    )
    for name in "energy", "x", "y", "charge":
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
    assert np.corrcoef(np.log(first.total()), np.log(second.total()))[0, 1] > 0.99
    assert np.std(second.truth.get("angle_x_mrad", 0)) == pytest.approx(own, rel=0.15)


def test_a_cost_is_the_designs_own_or_the_formulas():
    costs = Costs(
        "channels / sqrt(noise_gev) + field_tesla**2 * length_mm + 7 * tracker", Detector(), Readout()
    )
    own = {"noise_gev": 0.01, "field_tesla": -3, "length_mm": 100, "tracker_mrad": 0}
    assert costs(Design(sections=[{"cells": (2, 3, 4)}, {"cells": ((1, 2), 1, 1)}], **own)) == 260 + 900 + 7
    assert costs(Design(cells=(1, 1, 1), cost=5)) == 5


@pytest.mark.parametrize(
    ("formula", "cost"),
    [("channels + 5*layers^2", 3325), ("channels\n+ 100*layers # each", 2700), ("1.1*channels", 220)],
)
def test_a_formula_means_what_a_physicist_reads(formula, cost):
    assert Costs(formula, Detector(), Readout())(Design(cells=(25, 8, 1))) == cost


def test_a_variation_does_not_take_the_name_of_a_listed_design():
    listed = "designs=[{name: base, cells: [5, 8, 1]}, {name: Base-field, cells: [5, 8, 1], field_tesla: 1}]"
    job = job_of(JobFile.read("segmentation-scan", [listed]))
    varied = variations(job.designs[0], job, (50, 32, 32))
    fields = {each.label: each.field_tesla for each in job.beside(varied.values()).designs}
    assert (fields[varied["twice the field, 4 T"].label], fields["Base-field"]) == (4, 1)


@pytest.mark.parametrize(
    "formula", ["chanels", "channels +", "1 / (layers - 1)", "layers - 1", "open('a')", "'a'"]
)
def test_a_bad_formula_is_refused(formula):
    with pytest.raises(InputError, match="cost: "):
        Costs(formula, Detector(), Readout())(Design(cells=(1, 1, 1)))


@pytest.mark.parametrize("cells", [(50, 32, 32), (7, 9, 5), (1, 1, 1), (60, 96, 24)])
def test_candidates_share_the_jobs_events_and_fill_their_budgets(cells):
    block, rng = Detector(cells=cells), np.random.default_rng(0)
    candidates = Candidates(block, 20, Costs("channels + 10 * layers", block, Readout()))
    for each in filter(None, islice(candidates.drawn([300], rng), 40)):
        assert divides(each.design(cells).grid, cells)
        if near := candidates.near(each, 300, rng):
            assert candidates.cost(near) <= 300
            more = type(near)(near.layers + 1, near.x, near.y, near.stations)
            assert near.layers == cells[0] or candidates.cost(more) > 300


def test_the_truth_has_the_fields_bend_and_the_losses_that_cells_collect():
    simulation = Simulation(events=250, energy_gev=(1000, 1000), detector={"cells": (1, 1, 1)})
    rows = true_summaries(list(map(simulation.beam.muon, range(250))), simulation.detector)
    turned, _, moved, _ = np.median(STRAIGHT * np.sinh(rows[:, PATH]), axis=0)
    # 0.3 B L / E, and half of that times L.
    assert (turned, moved) == pytest.approx((1.218, 1.238), rel=0.05)
    lost, collected = np.exp(rows[:, [BINS, BINS + 2]]).sum(1), next(simulation.batches()).total()
    assert 0.85 < np.median(collected / lost) < 1
    assert np.mean(collected < 1.02 * lost) > 0.95
