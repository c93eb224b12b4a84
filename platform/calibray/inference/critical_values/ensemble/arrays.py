"""A `QuantileEnsemble` as named arrays, for storage."""

from collections.abc import Mapping
from dataclasses import asdict, fields

import numpy as np

from calibray.inference.critical_values.ensemble.floors.model import Dilations, Floors
from calibray.inference.critical_values.ensemble.model import Margin, QuantileEnsemble
from calibray.inference.critical_values.ensemble.networks import Networks
from calibray.inference.critical_values.ensemble.stabiliser import Stabiliser


def to_arrays(ensemble: QuantileEnsemble) -> dict[str, np.ndarray]:
    """All but the nodes and the levels, which a table has too."""
    return {
        "terms": ensemble.networks.terms,
        "output": ensemble.networks.output,
        "probits": ensemble.probits,
        "residuals": ensemble.residuals,
        "positions": ensemble.positions,
        **asdict(ensemble.stabiliser),
        **{f"floor_{name}": array for name, array in asdict(ensemble.floors).items()},
        **{f"dilation_{name}": array for name, array in asdict(ensemble.dilations).items()},
        **{f"margin_{name}": array for name, array in asdict(ensemble.margin).items()},
    }


def from_arrays(
    arrays: Mapping[str, np.ndarray], axes: tuple[np.ndarray, ...], levels: np.ndarray, rows: int
) -> QuantileEnsemble | None:
    """None unless the arrays have the shapes and the order that the compiled code relies on."""
    networks = Networks(axes, arrays["terms"], arrays["output"])
    floors = Floors(*(arrays[f"floor_{field.name}"] for field in fields(Floors)))
    margin = Margin(*(arrays[f"margin_{field.name}"] for field in fields(Margin)))
    stabiliser = Stabiliser(arrays["statistic"], arrays["stabilised"])
    probits, residuals, positions = arrays["probits"], arrays["residuals"], arrays["positions"]
    if networks.output.ndim != 3 or min(networks.output.shape) < 4 or len(levels) < 2:
        return None
    if floors.knots.ndim != 2 or floors.knots.shape[1] < 2 or np.any(np.diff(floors.knots) < 0):
        return None
    (members, quantiles, width), nodes = networks.output.shape, sum(map(len, axes))
    dilations = Dilations.none(len(axes), quantiles)
    if "dilation_reaches" in arrays:
        dilations = Dilations(*(arrays[f"dilation_{field.name}"] for field in fields(Dilations)))
    reaches = dilations.reaches
    single = [
        (dilations.shares, (reaches.size // len(axes), quantiles)),
        (dilations.highest, (reaches.size // len(axes),)),
        (margin.misfit, (2, max(margin.misfit.size // 2, 1))),
        (networks.terms, (nodes, members, width + quantiles)),
        (networks.output, networks.output.shape),
        (floors.terms, (nodes, len(floors.knots))),
        (floors.weights, (quantiles, len(floors.knots))),
        (floors.knots, floors.knots.shape),
        (floors.rises, (*floors.knots.shape, quantiles)),
        (margin.terms, (nodes, 2)),
        (margin.allowances, (quantiles,)),
        (margin.growth, (quantiles,)),
    ]
    numbers = (
        margin.sparsity,
        margin.prior_rows,
        margin.widening,
        margin.widening_rows,
        margin.multiple,
        margin.tail_share,
    )
    knots = (max(stabiliser.statistic.size, 2),)
    rising = [(probits, (quantiles,)), (stabiliser.statistic, knots), (stabiliser.stabilised, knots)]
    is_whole = (
        all(array.dtype == np.float32 and array.shape == shape for array, shape in single)
        and all(number.shape == (1,) and number[0] >= 0 for number in numbers)
        and all(line.shape == shape and np.all(np.diff(line) > 0) for line, shape in rising)
        and all(np.all(variances >= 0) for variances in (margin.growth, margin.misfit[1]))
        and reaches.dtype == np.int64
        and reaches.shape[1:] == (len(axes),)
        and np.all((reaches >= 0) & (reaches <= nodes))
        and positions.shape == residuals.shape == levels.shape
        and np.all(np.diff(positions) >= 0)
    )
    return (
        QuantileEnsemble(
            networks, floors, dilations, margin, stabiliser, probits, levels, residuals, positions, rows
        )
        if is_whole
        else None
    )
