"""How a table says how far off its predictions may be: by variances, deviations, quantiles, or not at all.

Any of them gives valid sets, so long as T′ and the data are read in the same way. So a model remembers it.
"""

import re

import numpy as np

from calibray.errors import InputError
from calibray.inference.checks import refuse_rows
from calibray.tables.columns import Reader, Spread, split_names

DEVIATIONS = "std", "sd", "stddev", "std_dev", "stdev", "sigma"
# Such as q16, p05, q0.975, quantile_0.16 and pct_84, but not p1 and p2.
QUANTILE = r"(?:q|p|pct|quantile|percentile)_?(5|\d{2,3}|\d*\.\d+)"
# Quantiles that meet or cross are kept as far apart as this share of those of T′ are.
NARROWEST = 0.01


def chosen_spread(reader: Reader, theta: np.ndarray | None, mean: np.ndarray) -> Spread:
    """What the command names, or else what T′ had. For T′ itself, whose `theta` is given, what it has."""
    given, known = reader.given, reader.layout.spread if reader.layout else Spread()
    options = {"variance": given.variance, "sd": given.sd, "quantiles": given.quantiles}
    named = [kind for kind, option in options.items() if option is not None] + [
        "no-variance"
    ] * given.no_variance
    if len(named) > 1:
        raise InputError(f"--{named[0]} contradicts --{named[1]}")
    asked = None
    if named:
        option = given.sd or given.quantiles
        columns = [] if option is None else split_names(reader.table, option)
        asked = Spread.model_validate({"kind": named[0], "columns": columns})
    if theta is not None:
        return _measured(reader, asked or _found(reader), theta, mean)
    if known.is_variance:
        if asked and not asked.is_variance:
            raise InputError(
                f"--{asked.kind}: the model was calibrated on variances or deviations, and needs them"
            )
        has_deviations = known.columns and all(map(reader.has, known.columns))
        return asked or (known if has_deviations else _variances(reader) or _deviations(reader) or known)
    if asked and asked.kind != known.kind:
        raise InputError(f"--{asked.kind}: the model was calibrated with --{known.kind}, and needs the same")
    return known.model_copy(update={"columns": asked.columns}) if asked else known


def read_variance(reader: Reader, spread: Spread) -> np.ndarray:
    """Shaped as `Reader.read` gives it."""
    if spread.kind == "variance":
        return reader.read("variance")
    if spread.kind == "sd":
        deviations = _read(reader, spread, 1)
        refuse_rows(~(deviations > 0), "the standard deviation is {}, but must be positive", deviations)
    elif len(spread.least) != len(reader.names):
        raise InputError("the model's columns.json is damaged")
    elif spread.kind == "quantiles":
        deviations = np.maximum(_half_widths(reader, spread), spread.least)
    else:
        deviations = np.tile(spread.least, (len(reader.table), 1))
    return deviations[:, 0] ** 2 if len(reader.names) == 1 else deviations**2


def remark_on(spread: Spread) -> str | None:
    listed = ", ".join(map(repr, spread.columns))
    return {
        "sd": f"The standard deviations are in {listed}.",
        "quantiles": f"The spread of each prediction is half the distance between its quantiles, {listed}.",
        "no-variance": "The predictions are taken without variances. If they have any, --variance, --sd or "
        "--quantiles gives shorter sets.",
    }.get(spread.kind)


def _found(reader: Reader) -> Spread:
    return _variances(reader) or _deviations(reader) or _quantiles(reader) or Spread(kind="no-variance")


def _variances(reader: Reader) -> Spread | None:
    """With only some of the columns, the others are asked for."""
    return Spread() if any(map(reader.has, reader.columns("variance"))) else None


def _deviations(reader: Reader) -> Spread | None:
    for word in DEVIATIONS:
        for prefixes in _prefixes(reader):
            columns = [prefix + word for prefix in prefixes]
            if all(reader.is_free(name) for name in columns):
                return Spread(kind="sd", columns=columns)
    return None


def _quantiles(reader: Reader) -> Spread | None:
    """The lowest and the highest of each parameter's."""
    for prefixes in _prefixes(reader):
        pairs = [_outer_quantiles(reader, prefix) for prefix in prefixes]
        if all(pairs):
            return Spread(kind="quantiles", columns=[name for pair in pairs for name in pair])
    return None


def _outer_quantiles(reader: Reader, prefix: str) -> list[str]:
    pattern = re.compile(re.escape(prefix) + QUANTILE, re.IGNORECASE)
    matches = (pattern.fullmatch(name) for name in reader.table.column_names if reader.is_free(name))
    found = sorted(filter(None, matches), key=lambda each: float(each[1]))
    if len(found) > 1:
        return [found[0][0], found[-1][0]]
    ends = [f"{prefix}lower", f"{prefix}upper"]
    return ends if all(map(reader.is_free, ends)) else []


def _prefixes(reader: Reader) -> list[list[str]]:
    """For each way to name a column, how it starts for each parameter."""
    ways = [[f"{name}_" for name in names] for names in (reader.names, reader.columns("mean"))]
    return [[""]] * (len(reader.names) == 1) + [way for way in ways if len(way) == len(reader.names)]


def _measured(reader: Reader, spread: Spread, theta: np.ndarray, mean: np.ndarray) -> Spread:
    """With the deviations that T′ fixes."""
    if spread.is_variance:
        return spread
    if spread.kind == "quantiles":
        sizes, share = _half_widths(reader.again(), spread), NARROWEST
    else:
        sizes, share = np.abs(mean - theta).reshape(len(mean), -1), 0.683
    least = [np.quantile(column[column > 0], share) if np.any(column > 0) else 1.0 for column in sizes.T]
    return spread.model_copy(update={"least": list(map(float, least))})


def _half_widths(reader: Reader, spread: Spread) -> np.ndarray:
    ends = _read(reader, spread, 2)
    refuse_rows(~np.isfinite(ends), "a quantile is {}, not a finite number", ends)
    return np.abs(ends[:, 1::2] - ends[:, ::2]) / 2


def _read(reader: Reader, spread: Spread, each: int) -> np.ndarray:
    if len(spread.columns) != each * len(reader.names):
        wanted = "a low and a high column" if each == 2 else "a column"
        raise InputError(f"--{spread.kind} needs {wanted} for each of {', '.join(reader.names)}")
    return np.column_stack([reader.numbers(reader.as_given(name), spread.kind) for name in spread.columns])
