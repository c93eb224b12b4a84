"""A verdict's sentence, which claims only what was tested."""

from collections.abc import Sequence

from calibray.inference.diagnostics.regions import Region
from calibray.inference.diagnostics.standard import Standard
from calibray.inference.space import Space


def explain_failure(standard: Standard, worst: Region, space: Space) -> str:
    return (
        f"Coverage is {standard.percent(worst.coverage or 0)} for {worst.describe(space)} "
        f"({worst.rows:,} rows), significantly below the stated {100 * standard.level:g}%."
    )


def explain_pass(standard: Standard, assured: float, unseen: Sequence[str], space: Space) -> str:
    text = (
        f"{_not_found(standard)}, and its mean over the rows in {_tenths(space)} is at least "
        f"{standard.at_least(assured)}."
    )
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
