"""Boosted trees from three libraries: each fits its own kind of file, which is read back as a `Forest`.

Every fit takes one thread: Ray shares out the cores.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

from calibray.training.regressors.forest import Forest
from calibray.training.settings import Booster, TreeSettings

Loss = Literal["squared_error", "gamma"]


@dataclass(frozen=True)
class Library:
    fit: Callable[[NDArray, NDArray, TreeSettings, Loss, NDArray | None], bytes]
    read: Callable[[bytes], Forest]
    suffix: str


class Tree(NamedTuple):
    """An entry for each node, with children counted within the tree, and negative at a leaf."""

    feature: ArrayLike
    threshold: ArrayLike
    left: ArrayLike
    right: ArrayLike
    value: ArrayLike


def _joined(trees: Sequence[Tree]) -> dict[str, Any]:
    """The arrays of a `Forest`."""
    sizes = [np.size(tree.left) for tree in trees]
    feature, threshold, left, right, value = map(np.concatenate, zip(*trees, strict=True))
    roots, is_leaf = np.cumsum([0, *sizes[:-1]]), left < 0
    children = np.where(is_leaf, np.arange(len(left)), np.repeat(roots, sizes) + np.array([left, right]))
    return {
        "feature": np.where(is_leaf, 0, feature).astype(np.int64),
        "threshold": threshold.astype(np.float64),
        "children": np.ascontiguousarray(children.T, np.int64),
        "value": value.astype(np.float64),
        "roots": roots,
    }


def _fit_xgboost(
    x: NDArray, y: NDArray, settings: TreeSettings, loss: Loss, weights: NDArray | None
) -> bytes:
    import xgboost

    parameters = {
        "objective": "reg:gamma" if loss == "gamma" else "reg:squarederror",
        "max_depth": settings.depth,
        "lambda": settings.l2,
        "eta": settings.learning_rate,
        "min_child_weight": settings.leaf_rows,
        "subsample": settings.row_share,
        "nthread": 1,
    }
    rows = xgboost.QuantileDMatrix(x, y, weight=weights, nthread=1)
    booster = xgboost.train(parameters, rows, settings.trees)
    return bytes(booster.save_raw("json"))


def _read_xgboost(content: bytes) -> Forest:
    learner, trees = json.loads(content)["learner"], []
    for tree in learner["gradient_booster"]["model"]["trees"]:
        # A leaf keeps its value here. A split sends left what is strictly below it.
        conditions = np.array(tree["split_conditions"], np.float32)
        below = np.nextafter(conditions, np.float32(-np.inf))
        trees.append(
            Tree(tree["split_indices"], below, tree["left_children"], tree["right_children"], conditions)
        )
    is_gamma = learner["objective"]["name"] == "reg:gamma"
    score = float(learner["learner_model_param"]["base_score"].strip("[]"))
    link = {"baseline": np.log(score) if is_gamma else score, "is_logarithmic": is_gamma}
    return Forest(**_joined(trees) | link, precision=np.float32)


def _fit_lightgbm(
    x: NDArray, y: NDArray, settings: TreeSettings, loss: Loss, weights: NDArray | None
) -> bytes:
    import lightgbm

    parameters = {
        "objective": "gamma" if loss == "gamma" else "l2",
        "max_depth": settings.depth,
        "num_leaves": 2**settings.depth,
        "lambda_l2": settings.l2,
        "learning_rate": settings.learning_rate,
        "min_data_in_leaf": settings.leaf_rows,
        "bagging_fraction": settings.row_share,
        "bagging_freq": 1,
        "num_threads": 1,
        "deterministic": True,
        "force_row_wise": True,
        "verbosity": -1,
    }
    rows = lightgbm.Dataset(x, y, weight=weights)
    return lightgbm.train(parameters, rows, settings.trees).model_to_string().encode()


def _read_lightgbm(content: bytes) -> Forest:
    head, *blocks = content.decode().partition("end of trees")[0].split("\nTree=")
    trees = []
    for block in blocks:
        lines = dict(line.partition("=")[::2] for line in block.splitlines())
        names = "split_feature", "threshold", "left_child", "right_child", "leaf_value"
        feature, threshold, left, right, leaves = (np.array(lines[name].split(), float) for name in names)
        # LightGBM numbers the splits from 0 and the leaves from −1 down. Here the leaves follow the splits.
        left, right = (np.where(child < 0, len(feature) - child - 1, child) for child in (left, right))
        splits = (np.append(each, np.full(len(leaves), -1)) for each in (feature, threshold, left, right))
        trees.append(Tree._make([*splits, np.append(np.zeros(len(feature)), leaves)]))
    return Forest(**_joined(trees), baseline=0.0, is_logarithmic="objective=gamma" in head)


def _fit_scikit_learn(
    x: NDArray, y: NDArray, settings: TreeSettings, loss: Loss, weights: NDArray | None
) -> bytes:
    from sklearn.ensemble import HistGradientBoostingRegressor

    estimator = HistGradientBoostingRegressor(
        loss=loss,
        max_iter=settings.trees,
        max_depth=settings.depth,
        max_leaf_nodes=None,
        l2_regularization=settings.l2,
        learning_rate=settings.learning_rate,
        min_samples_leaf=settings.leaf_rows,
        early_stopping=False,
        random_state=0,
    )
    return scikit_learn_file(estimator.fit(x, y, weights))


def scikit_learn_file(estimator: Any) -> bytes:
    """scikit-learn stores models only as pickles, so its trees are kept as a forest's arrays."""
    trees = []
    for [predictor] in estimator._predictors:
        nodes = predictor.nodes
        left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64))
        trees.append(Tree(nodes["feature_idx"], nodes["num_threshold"], left, nodes["right"], nodes["value"]))
    arrays = _joined(trees)
    arrays["left"], arrays["right"] = arrays.pop("children").T.copy()
    arrays["baseline"] = np.ravel(estimator._baseline_prediction)
    arrays["logarithmic"] = np.array([estimator.loss == "gamma"])
    return safetensors.numpy.save(arrays)


def _read_scikit_learn(content: bytes) -> Forest:
    arrays: dict[str, Any] = safetensors.numpy.load(content)
    children = np.column_stack([arrays.pop("left"), arrays.pop("right")])
    baseline, is_logarithmic = arrays.pop("baseline").item(), arrays.pop("logarithmic").item()
    return Forest(**arrays, children=children, baseline=float(baseline), is_logarithmic=bool(is_logarithmic))


BOOSTERS: dict[Booster, Library] = {
    "xgboost": Library(_fit_xgboost, _read_xgboost, ".json"),
    "lightgbm": Library(_fit_lightgbm, _read_lightgbm, ".txt"),
    "scikit-learn": Library(_fit_scikit_learn, _read_scikit_learn, ".safetensors"),
}
