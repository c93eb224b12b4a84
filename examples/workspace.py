"""Any pyhf workspace as a simulator: a CLs limit from toys, with its bands. Needs `calibray[pyhf]`.

python examples/workspace.py FILE --range mu_SIG 0 4 --range mu_ttbar 0.5 1.5
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyhf
import torch
from torch import nn

import calibray

WIDTH = 64
# pyhf is fastest while a batch's arrays fit in the processor's cache.
BATCH_ROWS = 250
SETTINGS = {
    "rows": 420_000,
    "level": 0.95,
    "split": {"train": 150_000, "calibration": 250_000, "test": 20_000},
    "training": {"epochs": 8, "batch_size": 1024, "optimiser": "muon", "learning_rate": 0.01, "workers": 1},
    "calibration": {"rounds": 1},
}


def free_parameters(config):
    """The names of those that nothing constrains or fixes, by position. The one of interest comes first."""
    is_free = [not config.param_set(name).constrained for name in config.par_order]
    is_free = np.repeat(is_free, [config.param_set(name).n_parameters for name in config.par_order])
    positions = [config.poi_index, *np.flatnonzero(is_free & ~np.array(config.suggested_fixed()))]
    return {int(position): config.par_names[position] for position in positions}


def drawn_parameters(config, rows, rng):
    """All of pyhf's parameters, each constrained one drawn from its constraint (Cousins and Highland)."""
    values = np.tile(config.suggested_init(), (rows, 1))
    for name in config.auxdata_order:
        each, shape = config.param_set(name), (rows, config.param_set(name).n_parameters)
        if each.pdf_type == "normal":
            drawn = rng.normal(each.auxdata, each.width(), shape)
        else:
            drawn = rng.gamma(np.add(each.auxdata, 1), np.divide(1, each.factors), shape)
        drawn = drawn.clip(*np.transpose(each.suggested_bounds))
        values[:, config.par_slice(name)] = np.where(each.suggested_fixed, each.suggested_init, drawn)
    return values


@dataclass(frozen=True)
class Counts:
    """The simulator. θ has the free parameters, and an observation has a count for each bin."""

    spec: dict

    def __call__(self, theta, rng):
        batch = min(len(theta), BATCH_ROWS)
        model = pyhf.Workspace(self.spec, validate=False).model(batch_size=batch, validate=False)
        values = drawn_parameters(model.config, -(-len(theta) // batch) * batch, rng)
        values[: len(theta), list(free_parameters(model.config))] = theta
        expected = [model.expected_actualdata(part) for part in np.split(values, len(values) // batch)]
        return rng.poisson(np.concatenate(expected)[: len(theta)].clip(0))


class Network(nn.Module):
    """Takes the counts' roots, whose noise is steady, in units of their spread in some `examples`."""

    def __init__(self, examples):
        super().__init__()
        roots = torch.tensor(examples, dtype=torch.float32).sqrt()
        self.register_buffer("centre", roots.mean(0))
        self.register_buffer("spread", roots.std(0).clamp(min=0.5))
        self.layers = nn.Sequential(
            nn.Linear(roots.shape[1], WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU()
        )

    def forward(self, counts):
        return self.layers((counts.sqrt() - self.centre) / self.spread)


def read(file, ranges):
    """The problem of a workspace, and its observed counts. `ranges` has the bounds of each free parameter."""
    workspace = pyhf.Workspace(json.loads(Path(file).read_text()))
    model = workspace.model()
    free = free_parameters(model.config)
    if set(ranges) != set(free.values()):
        raise calibray.InputError(
            f"{file}: give a range for each of {', '.join(free.values())}, and no other"
        )
    (_, signal), *others = free.items()
    # The bands are for the background that fits the data.
    fit = pyhf.infer.mle.fixed_poi_fit(ranges[signal][0], workspace.data(model), model)
    parameters = [calibray.Parameter(signal, ranges[signal])] + [
        calibray.Parameter(name, ranges[name], nuisance=True, nominal=round(fit[position], 3))
        for position, name in others
    ]
    # A network that knew the nuisance parameters' bounds would be biased on them, so it trains past them.
    bounds = np.array([each.bounds for each in parameters])
    wider = bounds + np.ptp(bounds, axis=1, keepdims=True) * [-0.25, 0.25]
    wider = wider.clip(*np.hsplit(np.array(model.config.suggested_bounds())[list(free)], 2))
    low, high = np.vstack([bounds[:1], wider[1:]]).T

    def prior(rows, rng):
        return rng.uniform(low, high, (rows, len(parameters)))

    simulate, rng = Counts(dict(workspace)), np.random.default_rng(0)
    examples = simulate(prior(500, rng), rng)
    net = calibray.Module(lambda: Network(examples), WIDTH, components=2)
    observed = np.array([workspace.data(model, include_auxdata=False)])
    return calibray.Problem(parameters, {"net": net}, simulate, prior), observed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--range", nargs=3, action="append", default=[], metavar=("NAME", "LOW", "HIGH"))
    parser.add_argument("--rows", type=int, default=SETTINGS["rows"])
    parser.add_argument("--out", default="runs/workspace")
    options = parser.parse_args()
    try:
        ranges = {name: (float(low), float(high)) for name, low, high in options.range}
        problem, observed = read(options.file, ranges)
        run = calibray.run(problem, out=options.out, **SETTINGS | {"rows": options.rows})
        limits = run.models["net"].limits(observed)
    except (ValueError, OSError, pyhf.exceptions.InvalidSpecification) as error:
        parser.error(str(error))
    print(run)
    print(f"At 95%, {problem.parameters[0].name} < {limits.observed[0]:.2f}")
    print(f"Expected, from −2σ to +2σ: {limits.expected.round(2)}")
    if limits.at_upper_bound[0]:
        print("That is the end of its range, and no limit: widen the range")


if __name__ == "__main__":
    main()
