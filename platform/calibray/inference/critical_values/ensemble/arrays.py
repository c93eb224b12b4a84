"""A `QuantileEnsemble` as named arrays, for storage."""

from collections.abc import Mapping
from dataclasses import asdict, fields

import numpy as np

from calibray.inference.critical_values.ensemble.model import Margin, Pockets, QuantileEnsemble
from calibray.inference.critical_values.ensemble.networks import Networks
from calibray.inference.critical_values.ensemble.stabiliser import Stabiliser


def to_arrays(ensemble: QuantileEnsemble) -> dict[str, np.ndarray]:
    """All but the nodes and the levels, which a table has too."""
    return {
        "terms": ensemble.networks.terms,
        "output": ensemble.networks.output,
        "probits": ensemble.probits,
        "pocket_terms": ensemble.pockets.terms,
        "pocket_rises": ensemble.pockets.rises,
        "residuals": ensemble.residuals,
        "positions": ensemble.positions,
        **asdict(ensemble.stabiliser),
        **{f"margin_{name}": array for name, array in asdict(ensemble.margin).items()},
    }


def from_arrays(
    arrays: Mapping[str, np.ndarray], axes: tuple[np.ndarray, ...], levels: np.ndarray, rows: int
) -> QuantileEnsemble | None:
    """None unless the arrays have the shapes and the order that the compiled code relies on."""
    networks = Networks(axes, arrays["terms"], arrays["output"])
    pockets, residuals = Pockets(arrays["pocket_terms"], arrays["pocket_rises"]), arrays["residuals"]
    margin = Margin(*(arrays[f"margin_{field.name}"] for field in fields(Margin)))
    stabiliser = Stabiliser(arrays["statistic"], arrays["stabilised"])
    probits, positions, nodes = arrays["probits"], arrays["positions"], sum(map(len, axes))
    if networks.output.ndim != 3 or min(networks.output.shape) < 4 or len(levels) < 2:
        return None
    members, quantiles, width = networks.output.shape
    single = [
        (networks.terms, (nodes, members, width + quantiles)),
        (networks.output, networks.output.shape),
        (pockets.terms, (nodes, pockets.terms.size // nodes)),
        (pockets.rises, (quantiles, pockets.terms.size // nodes)),
        (margin.terms, (nodes, 2)),
        (margin.allowances, (quantiles,)),
        (margin.growth, (quantiles,)),
    ]
    numbers = (
        margin.sparsity,
        margin.prior_rows,
        margin.misfit,
        margin.widening,
        margin.widening_rows,
        margin.multiple,
    )
    knots = (max(stabiliser.statistic.size, 2),)
    rising = [(probits, (quantiles,)), (stabiliser.statistic, knots), (stabiliser.stabilised, knots)]
    is_whole = (
        all(array.dtype == np.float32 and array.shape == shape for array, shape in single)
        and all(number.shape == (1,) and number[0] >= 0 for number in numbers)
        and all(line.shape == shape and np.all(np.diff(line) > 0) for line, shape in rising)
        and np.all(margin.growth >= 0)
        and positions.shape == residuals.shape == levels.shape
        and np.all(np.diff(positions) >= 0)
    )
    return (
        QuantileEnsemble(networks, pockets, margin, stabiliser, probits, levels, residuals, positions, rows)
        if is_whole
        else None
    )
