"""What every picture starts from: a calibration, one observation, and the stretch of θ worth showing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from calibray.errors import InputError
from calibray.inference.checks import check_level
from calibray.inference.neyman import Neyman
from calibray.inference.parameters import Parameter
from calibray.inference.sample import as_data
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.inference.waldo import Waldo
from calibray.reports.parameter_axes import show_parameter

LEVELS = (0.683, 0.95)
POINTS = 401


def observed(model: Any, observation: Sequence[Any], parameters: int) -> tuple[Neyman, np.ndarray]:
    """The calibration and its one row, from the arguments that the model's `confidence_sets` takes."""
    if len(observation) != (wanted := 2 if isinstance(model, Waldo) else 1):
        raise InputError(f"give the observation as {'a mean and a variance' if wanted == 2 else 'one array'}")
    if isinstance(model, Waldo):
        neyman, row = model.neyman, WaldoRoot.pack(observation[0], observation[1], len(model.space))
    elif isinstance(model, Neyman):
        neyman, row = model, as_data(observation[0])
    elif hasattr(model, "screened_data"):
        neyman, row = model.calibration, model.screened_data(observation[0])
    else:
        raise InputError(f"a picture needs a calibration or a loaded model, not a {type(model).__name__}")
    if len(neyman.space) != parameters:
        wanted_for = "one parameter" if parameters == 1 else "two parameters"
        raise InputError(f"this picture is for {wanted_for}, and the calibration has {len(neyman.space)}")
    if len(row) != 1:
        raise InputError(f"a picture is of one observation, and there are {len(row):,}")
    return neyman, row


def ascending(levels: Sequence[float] | float) -> list[float]:
    ordered = np.unique(levels).tolist()
    for level in ordered or [0]:
        check_level(level)
    return ordered


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def given_or_current(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()


def around(parameter: Parameter, low: float, high: float, room: float = 0.3) -> Parameter:
    """The parameter over a stretch and a share more on each side; or whole, if the stretch is NaN."""
    if np.isnan(low):
        return parameter
    ends = parameter.to_unit(np.array([low, high]))
    extra = max(room * np.ptp(ends), 1.5 / (len(parameter.values) - 1) if parameter.values else 0) or 0.02
    low, high = parameter.nearest(parameter.from_unit((ends + np.array([-extra, extra])).clip(0, 1))).tolist()
    values = parameter.values and tuple(value for value in parameter.values if low <= value <= high)
    return parameter.model_copy(update={"bounds": (low, high), "values": values})


def along(ax: Axes, parameter: Parameter, axis: Any = "x", points: int = POINTS) -> np.ndarray:
    """Give an axis to the parameter, and return the values of θ to draw."""
    show_parameter(ax, parameter, along=axis)
    return np.array(parameter.values) if parameter.values else parameter.from_unit(np.linspace(0, 1, points))
