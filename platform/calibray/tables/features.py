"""The `X` of a scikit-learn regressor: an array, a data frame, a table, a sparse matrix or a tensor."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils import check_array, indexable

from calibray.inference.arrays import unwrapped

SPARSE_COLUMNS = 64


def as_inputs(X: Any) -> Any:
    """What the user's regressor sees: `X` itself where its rows can be indexed, and else an array."""
    X = unwrapped(X)
    if hasattr(X, "shape"):
        return indexable(X)[0]
    # An Astropy table keeps its masks only on the way to pandas.
    return X.to_pandas() if hasattr(X, "to_pandas") else np.asarray(X)


def as_features(X: Any) -> np.ndarray:
    """Rows of numbers, which are equal for equal inputs, and which trees can split whatever `X` holds.

    Text and categories become hashes, and the columns of a wide sparse matrix are folded into 64.

    >>> features = as_features(pd.DataFrame({"x": [1, 2, 1], "tower": ["a", "b", "a"]}))
    >>> features.shape, (features == features[0]).all(axis=1).tolist()
    ((3, 2), [True, False, True])
    """
    if sparse.issparse(X):
        column = np.arange(X.shape[1])
        fold, place = np.divmod(column, SPARSE_COLUMNS)
        # Each fold has a factor of its own, so that rows which differ stay different.
        return (X @ sparse.csr_array((1 + np.log1p(fold), (column, place)))).toarray()
    if isinstance(X, np.ndarray):
        X = X.reshape(len(X), -1)
        if X.dtype.kind in "biufc":
            return check_array(X, ensure_all_finite=False)
    frame = pd.DataFrame(X) if isinstance(X, np.ndarray | pd.DataFrame | pd.Series) else _to_pandas(X)
    return np.column_stack([_numbers(column) for _, column in frame.infer_objects().items()])


def _to_pandas(X: Any) -> pd.DataFrame:
    return (pa.table(X) if len(X.shape) == 2 else pa.table({"x": pa.chunked_array(X)})).to_pandas()


def _numbers(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    # Without NaN, pandas hands a whole number over as an integer, and with it as a float.
    text = column.astype(object).map(lambda cell: float(cell) if isinstance(cell, int) else cell).map(str)
    return np.where(column.isna(), np.nan, pd.util.hash_array(text.to_numpy(object)) / 2**64)
