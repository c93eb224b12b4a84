"""The file that `calibray plot` writes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from calibray.errors import InputError
from calibray.inference.neyman import Neyman
from calibray.reports.page import Picture
from calibray.reports.papers.curves import plot_cls, plot_p_values
from calibray.reports.papers.observation import LEVELS, ascending
from calibray.reports.papers.regions import plot_belt, plot_contours
from calibray.storage.locations import Location, Place

# One panel, in inches. At a journal's column width its lettering is 8 points high.
WIDTH, HEIGHT, DOTS = 4.4, 3.6, 300


def picture_file(place: Place) -> Location:
    file = Location.of(place)
    if file.suffix not in (".pdf", ".svg", ".png"):
        raise InputError(f"{file}: the name must end in .pdf, .svg or .png")
    return file


def write_pictures(
    neyman: Neyman,
    row: np.ndarray,
    file: Location,
    kinds: Sequence[str],
    levels: Sequence[float] | None,
    cls: bool,
) -> list[str]:
    """Draw these kinds side by side, or else all that the calibration has. Returns the kinds."""
    ordered = ascending(levels or LEVELS)
    painters = {
        "p-value": partial(plot_p_values, levels=ordered),
        "cls": partial(plot_cls, level=ordered[-1], cls=cls),
        "belt": partial(plot_belt, levels=ordered),
        "contours": partial(plot_contours, levels=ordered),
    }
    has = {
        "p-value": neyman.settings.method == "adaptive",
        "cls": neyman.calibration.kept is not None,
        "belt": True,
    }
    chosen = list(kinds) or (["contours"] if len(neyman.space) > 1 else [kind for kind in has if has[kind]])
    figure = Figure(figsize=(WIDTH * len(chosen), HEIGHT), layout="constrained")
    for kind, ax in zip(chosen, figure.subplots(1, len(chosen), squeeze=False).flat, strict=True):
        painters[kind](neyman, row, ax=ax)
        ax.tick_params(which="both", direction="in", top=True, right=True)
        ax.set_axisbelow(False)
    file.write_bytes(Picture(file.name, figure, "").render(file.suffix[1:], DOTS))
    return chosen
