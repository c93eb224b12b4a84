"""A table's predictions. Sets cover only if the covariances that count are those that counted in T′."""

import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from calibray.errors import InputError
from calibray.inference.statistics.posterior import Moments
from calibray.storage.arrays import array_column
from calibray.storage.tables import find_column, numeric_column
from calibray.tables.columns import Reader, Spread, has_arrays, split_names
from calibray.tables.spreads import chosen_spread, read_variance, remark_on

Pair = tuple[int, int]

# Words for how two predictions vary together, which "coverage" and "corrected" are not.
COVARIANCE = re.compile(r"cov(?!er)|correl|corr(?![a-z])|(?<![a-z])rho(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class TableMoments:
    """Predictions, with the column of each covariance that counts, and a remark on those that do not."""

    moments: Moments
    covariances: dict[Pair, str]
    spread: Spread
    remark: str | None = None


def read_moments(reader: Reader, theta: np.ndarray | None = None) -> TableMoments:
    """The means and the (co)variances, after θ if that is wanted: no column may be read twice.

    Args:
        theta: the true values, if the table is T′.
    """
    is_calibration = theta is not None
    given, count = reader.given, len(reader.names)
    if given.covariance is not None and (given.no_covariance or count == 1):
        cause = "contradicts --no-covariance" if given.no_covariance else "needs several parameters"
        raise InputError(f"--covariance {cause}")
    mean = reader.read("mean")
    spread = chosen_spread(reader, theta, mean)
    variance, said = read_variance(reader, spread), remark_on(spread) if is_calibration else None
    if count == 1:
        return TableMoments(Moments(mean, variance), {}, spread, said)
    offered, is_matrix = _pair_columns(reader), variance.ndim == 3
    if is_matrix:
        _check_order(reader, mean)
        if offered and not given.no_covariance:
            twice = f"{reader.taken[-1]!r} and {next(iter(offered.values()))!r}"
            raise InputError(f"columns {twice} both hold covariances: keep one of them")
        offered = dict.fromkeys(combinations(range(count), 2), reader.taken[-1])
    pairs = _pairs_that_count(reader, offered, is_calibration)
    covariance = np.zeros((len(mean), count, count))
    covariance[:, range(count), range(count)] = variance.diagonal(0, 1, 2) if is_matrix else variance
    for i, j in pairs:
        both = (
            variance[:, [i, j], [j, i]] if is_matrix else reader.numbers(offered[i, j], "covariance")[:, None]
        )
        covariance[:, [i, j], [j, i]] = both
    unused = [
        name
        for (i, j), name in offered.items()
        if (i, j) not in pairs and (not is_matrix or variance[:, i, j].any())
    ]
    if not is_matrix and len(pairs) < count * (count - 1) // 2:
        mirrored = {find_column(reader.table, name) for pair in pairs for name in _usual_names(reader, *pair)}
        unused += [name for name in _strays(reader) if name not in mirrored]
    counted = {
        (i, j): _usual_names(reader, i, j)[0] if is_matrix else offered[i, j]
        for i, j in pairs
        if covariance[:, i, j].any()
    }
    remark = _remark(reader, len(counted), list(dict.fromkeys(unused)), is_calibration)
    return TableMoments(
        Moments(mean, covariance), counted, spread, "\n".join(filter(None, [said, remark])) or None
    )


def _check_order(reader: Reader, mean: np.ndarray) -> None:
    """Matrices carry no names, but beside `NAME_mean` a list of the same means shows their order."""
    found = find_column(reader.table, "mean")
    if found is None or found in reader.taken or not has_arrays(reader.table, found):
        return
    listed = array_column(reader.table, found).reshape(len(mean), -1).T
    for number, (name, column) in enumerate(zip(reader.names, mean.T, strict=True)):
        places = np.flatnonzero((listed == column).all(axis=1))
        if len(places) and number not in places:
            raise InputError(
                f"{name} is parameter {number + 1}, but the table's lists and matrices have it in place "
                f"{places[0] + 1}: calibrate with --theta in the table's order"
            )


def _pair_columns(reader: Reader) -> dict[Pair, str]:
    """The column of each pair of parameters that has one."""
    pairs = list(combinations(range(len(reader.names)), 2))
    if reader.given.covariance is not None:
        named = split_names(reader.table, reader.given.covariance)
        if any(has_arrays(reader.table, name) for name in named):
            raise InputError(
                "--covariance takes columns of numbers: name a column of matrices with --variance"
            )
        if len(named) != len(pairs):
            order = ", ".join(f"{reader.names[i]} with {reader.names[j]}" for i, j in pairs)
            raise InputError(f"--covariance needs a column for each pair, in this order: {order}")
        return dict(zip(pairs, named, strict=True))
    remembered = {(i, j): name for i, j, name in reader.layout.covariances} if reader.layout else {}
    return {pair: name for pair in pairs if (name := _pair_column(reader, *pair, remembered.get(pair)))}


def _pair_column(reader: Reader, i: int, j: int, remembered: str | None) -> str | None:
    """The one that T′ had, or a usual one. Those of both orders, as in a full matrix, must agree."""
    usual = [name for name in _usual_names(reader, i, j) if reader.has(name)]
    if remembered and reader.has(remembered) and remembered not in usual:
        return remembered
    if len(usual) == 2 and not reader.given.no_covariance:
        first, second = (numeric_column(reader.table, name) for name in usual)
        if not np.allclose(first, second, rtol=1e-4, atol=0, equal_nan=True):
            raise InputError(
                f"columns {usual[0]!r} and {usual[1]!r} hold the same covariance, but differ: "
                "keep one of them, or name each pair's column with --covariance"
            )
    return usual[0] if usual else None


def _pairs_that_count(reader: Reader, offered: dict[Pair, str], is_calibration: bool) -> list[Pair]:
    pairs, hint = list(combinations(range(len(reader.names)), 2)), ""
    if reader.layout:
        counted = {(i, j) for i, j, _ in reader.layout.covariances}
        if counted and reader.given.no_covariance:
            raise InputError("--no-covariance: the model was calibrated with covariances, and needs them")
        pairs = [pair for pair in pairs if pair in counted]
    elif reader.given.no_covariance:
        return []
    elif is_calibration:
        return list(offered)
    else:
        hint = ", or add --no-covariance if the model was calibrated without any"
    for pair in pairs:
        if pair not in offered:
            raise InputError(
                f"has no column {_usual_names(reader, *pair)[0]!r}, and the model needs that covariance: "
                f"name each pair's column with --covariance{hint}"
            )
    return pairs


def _strays(reader: Reader) -> list[str]:
    """Unread columns that may hold covariances."""
    return [
        name
        for name in reader.unread()
        if COVARIANCE.search(name) or (name.casefold() == "variance" and has_arrays(reader.table, name))
    ]


def _remark(reader: Reader, counted: int, unused: list[str], is_calibration: bool) -> str | None:
    pairs, listed = len(reader.names) * (len(reader.names) - 1) // 2, ", ".join(map(repr, unused))
    if unused and is_calibration and not reader.given.no_covariance:
        raise InputError(
            f"{listed} may hold covariances, which would be ignored: name a covariance (not a correlation) "
            "for each pair with --covariance, or a column of matrices with --variance, or add --no-covariance"
        )
    if unused:
        return f"The calibration did not read the covariances in {listed}, so they are not used."
    if is_calibration and counted < pairs:
        which = f"{pairs - counted} of the {pairs} pairs of predictions" if counted else "The predictions"
        return f"{which} have no covariance, and count as uncorrelated (--covariance names its columns)."
    return None


def _usual_names(reader: Reader, i: int, j: int) -> list[str]:
    return [f"{reader.names[one]}_{reader.names[other]}_covariance" for one, other in ((i, j), (j, i))]
