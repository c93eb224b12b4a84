"""A verdict's sentence, which claims only what was tested."""

from collections.abc import Sequence

import numpy as np

from calibray.inference.diagnostics.regions import Bin, Region
from calibray.inference.diagnostics.standard import Standard
from calibray.inference.diagnostics.trials import Grid, Trials
from calibray.inference.space import Space


def unseen_places(trials: Trials, faces: Sequence[Bin], thin_corners: int, enough: int) -> list[str]:
    """The bounds, listed values and corners that have not `enough` rows."""
    places, space = [], trials.space
    is_thin = np.reshape([face.rows < enough for face in faces], (-1, 2))
    for sides, words in ((1, 1), "either bound"), ((1, 0), "the lower bound"), ((0, 1), "the upper bound"):
        if names := [space.names[axis] for axis in np.flatnonzero((is_thin == sides).all(axis=1))]:
            places.append(f"{words} of {'any parameter' if 1 < len(names) == len(space) else listing(names)}")
    for axis, parameter in enumerate(space.parameters):
        values = np.array(parameter.values or ())
        thin = values[Grid.of(trials, [axis], len(values)).count()[0] < enough] if len(values) else values
        if len(thin) > 3:
            places.append(f"{len(thin):,} of the {len(values):,} values of {parameter.name}")
        elif len(thin):
            named = listing([f"{value:g}" for value in thin])
            places.append(f"{parameter.name} = {named} {parameter.unit}".rstrip())
    if thin_corners:
        corners = 2 ** len(space)
        places.append(
            f"{'any' if thin_corners == corners else f'{thin_corners:,}'} of the {corners:,} corners"
        )
    return places


def explain_failure(standard: Standard, worst: Region, space: Space) -> str:
    return (
        f"Coverage is {standard.percent(worst.coverage or 0)} for {worst.describe(space)} "
        f"({worst.rows:,} rows), significantly below the stated {100 * standard.level:g}%."
    )


def explain_pass(standard: Standard, assured: float, unseen: Sequence[str], space: Space) -> str:
    text = f"{_not_found(standard)}, and it is at least {standard.at_least(assured)} over {_tenths(space)}."
    return f"{text} {too_few_rows(unseen)}" if unseen else text


def too_few_rows(unseen: Sequence[str]) -> str:
    return f"There were too few rows to look at {', or at '.join(unseen)}."


def explain_doubt(standard: Standard, assured: float, weakest: Region, space: Space) -> str:
    where = weakest.describe(space)
    if not weakest.rows:
        return (
            f"{_not_found(standard)}, but there are no rows for {where}, and a pass takes {_tenths(space)}."
        )
    return (
        f"{_not_found(standard)}, but the {weakest.rows:,} rows for {where} show only that it is at least "
        f"{standard.at_least(assured)}, and a pass takes {standard.percent(standard.required)} over "
        f"{_tenths(space)}."
    )


def listing(words: Sequence[str]) -> str:
    """Words joined as in a sentence.

    >>> listing(["a"]), listing(["a", "b", "c"])
    ('a', 'a, b and c')
    """
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _not_found(standard: Standard) -> str:
    return (
        f"No coverage was found significantly below {standard.percent(standard.tolerated)}, the least "
        f"tolerated for the stated {100 * standard.level:g}%"
    )


def _tenths(space: Space) -> str:
    if len(space) > 1:
        return "every tenth of each parameter's range"
    return f"every tenth of the {'logarithmic ' if space.parameters[0].scale == 'log' else ''}range"
