"""Fitting a scikit-learn-style regressor to some of the rows. scikit-learn loads only when it is needed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def fit_clone(
    estimator: Any, x: Any, y: NDArray, sample_weight: NDArray | None = None, **options: Any
) -> Any:
    """Fit a copy, with the weights if it takes any. Without them sets are as valid, and may be longer."""
    from sklearn.base import clone

    if sample_weight is not None and (keyword := weight_keyword(estimator)):
        options[keyword] = sample_weight
    fresh = clone(estimator, safe=False)
    fresh.fit(x, y, **options)
    return fresh


def with_seed(estimator: Any, seed: int) -> Any:
    """A copy in which every `random_state`, however deep, is this seed.

    >>> from sklearn import linear_model, pipeline
    >>> with_seed(pipeline.make_pipeline(linear_model.Ridge(random_state=1)), 7)[0].random_state
    7
    """
    from sklearn.base import clone

    if not hasattr(estimator, "set_params"):
        return estimator
    names = [name for name in estimator.get_params() if name.endswith("random_state")]
    return clone(estimator).set_params(**dict.fromkeys(names, seed % 2**31))


def weight_keyword(estimator: Any) -> str | None:
    """The argument of `fit` that takes the rows' weights, if there is one.

    >>> from sklearn import linear_model, pipeline
    >>> weight_keyword(pipeline.make_pipeline(linear_model.Ridge()))
    'ridge__sample_weight'
    """
    from sklearn import get_config
    from sklearn.pipeline import Pipeline
    from sklearn.utils.metadata_routing import get_routing_for_object
    from sklearn.utils.validation import has_fit_parameter

    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if get_config()["enable_metadata_routing"]:
        return (
            "sample_weight" if get_routing_for_object(estimator).consumes("fit", ["sample_weight"]) else None
        )
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (inner := weight_keyword(last)) and f"{name}__{inner}"
    # A search, or a transformer of the target, passes its arguments on to the regressor inside.
    inside = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    passes_on = any(has_fit_parameter(estimator, name) for name in ("params", "fit_params"))
    return weight_keyword(inside) if passes_on and inside is not None else None


def take_rows(x: Any, is_kept: NDArray[np.bool_]) -> Any:
    if isinstance(x, np.ndarray):
        return x[is_kept]
    from sklearn.utils import _safe_indexing

    return _safe_indexing(x, np.flatnonzero(is_kept))


def take_options(options: Mapping[str, Any], is_kept: NDArray[np.bool_]) -> dict[str, Any]:
    """Keywords of `fit` for these rows. As in scikit-learn, one with a value for each row goes with them."""
    taken = dict(options)
    for name, value in options.items():
        shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
        if tuple(shape[:1]) == is_kept.shape:
            taken[name] = take_rows(value, is_kept)
    return taken
