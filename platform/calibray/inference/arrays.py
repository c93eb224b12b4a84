"""Arrays as other libraries hand them over."""

from typing import Any

import numpy as np


def unwrapped(values: Any) -> Any:
    """The same values with a tensor as a NumPy array, and NaN for whatever lies under a mask.

    NumPy itself drops a mask without a word, and refuses a tensor that has a gradient or is on a GPU.

    >>> unwrapped([np.ma.array([1, -99], mask=[False, True])])
    [array([ 1., nan])]
    """
    if isinstance(values, list | tuple):
        return values if set(map(type, values)) <= {float, int, str} else [unwrapped(each) for each in values]
    if hasattr(type(values), "detach"):
        tensor = values.detach().cpu()
        # NumPy has no bfloat16.
        return (tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor).numpy()
    if hasattr(type(values), "filled") and hasattr(values, "dtype"):
        kind = values.dtype.kind
        can_hold_nan = values if kind == "f" else values.astype(float if kind in "biu" else object)
        return np.asarray(can_hold_nan.filled(np.nan))
    return values
