"""What `calibray data info` says about a data set of configurations."""

import numpy as np

from calibray.cicy.geometry.graph import are_direct_products, dimensions
from calibray.cicy.hodge import HODGE_NAMES
from calibray.cicy.sources import read_configurations
from calibray.errors import naming
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location

# More values than this are counted in ranges.
MAX_BINS = 40


def describe(dataset: Dataset) -> dict[str, str]:
    """The size of a data set and the distribution of each Hodge number, as a line of text by topic."""
    parts = [_tally(part.file) for part in dataset.parts if part.rows]
    if not parts:
        return {"configurations": "0"}
    column = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    lines = {
        "configurations": f"{dataset.rows:,}",
        "dimension": " and ".join(map(str, np.unique(column["dimension"]))),
        "largest matrix": f"{column['rows'].max()} rows, {column['columns'].max()} columns",
        "direct products": f"{column['product'].sum():,}",
        "labelled": f"{np.isfinite(column['h11']).sum():,}",
    }
    if np.isfinite(column["h11"]).any():
        lines["favourable"] = f"{(column['h11'] == column['rows']).sum():,} (h11 = number of rows)"
    for name in HODGE_NAMES[4]:
        if len(values := column[name][np.isfinite(column[name])].astype(np.int64)):
            lines[name] = _spread(values)
            lines[f"{name} counts"] = _counts(values)
    return lines


def _tally(file: Location) -> dict[str, np.ndarray]:
    found = read_configurations(file)
    with naming(file):
        hodge = {name: found.label(name) for name in HODGE_NAMES[4]}
    return hodge | {
        "dimension": dimensions(found.batch),
        "product": are_direct_products(found.batch),
        "rows": found.batch.any(axis=2).sum(axis=1),
        "columns": found.batch.any(axis=1).sum(axis=1),
    }


def _spread(values: np.ndarray) -> str:
    return (
        f"{values.min()} to {values.max()}, mean {values.mean():.2f}, median {np.median(values):g}, "
        f"sum {values.sum():,}, {len(np.unique(values))} distinct"
    )


def _counts(values: np.ndarray) -> str:
    """How often each value occurs, or each range of a round width if there are many.

    >>> _counts(np.array([1, 1, 3]))
    '1: 2; 3: 1'
    >>> _counts(np.arange(50))[:20]
    '0-4: 5; 5-9: 5; 10-1'
    """
    widths = (step * 10**power for power in range(10) for step in (1, 5))
    width = next(width for width in widths if len(np.unique(values // width)) <= MAX_BINS)
    bins, counts = np.unique(values // width * width, return_counts=True)
    names = (f"{low}" if width == 1 else f"{low}-{low + width - 1}" for low in bins)
    return "; ".join(f"{name}: {count:,}" for name, count in zip(names, counts, strict=True))
