"""Boosted trees from three libraries behind one interface, each stored as text or arrays, never as a pickle.

Every fit and prediction takes one thread: Ray shares out the cores.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel

from calibray.training.settings import Booster, TreeSettings

Loss = Literal["squared_error", "gamma"]


class Trees(Protocol):
    suffix: str

    @classmethod
    def fit(cls, x: NDArray, y: NDArray, settings: TreeSettings, loss: Loss) -> Self: ...

    @classmethod
    def from_bytes(cls, content: bytes) -> Self: ...

    def to_bytes(self) -> bytes: ...

    def predict(self, x: NDArray) -> NDArray: ...


class Units(BaseModel):
    centre: float
    scale: float


@dataclass(frozen=True)
class InUnits:
    """Trees fitted to a standardised target: boosters work in single precision, with absolute tolerances."""

    trees: Trees
    units: Units

    def predict(self, x: NDArray) -> NDArray:
        return self.units.centre + self.units.scale * self.trees.predict(x).astype(np.float64)


@dataclass
class XGBoostTrees:
    booster: Any
    suffix = ".json"

    @classmethod
    def fit(cls, x: NDArray, y: NDArray, settings: TreeSettings, loss: Loss) -> Self:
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
        return cls(xgboost.train(parameters, xgboost.QuantileDMatrix(x, y, nthread=1), settings.trees))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        import xgboost

        return cls(xgboost.Booster({"nthread": 1}, model_file=bytearray(content)))

    def to_bytes(self) -> bytes:
        return bytes(self.booster.save_raw("json"))

    def predict(self, x: NDArray) -> NDArray:
        return self.booster.inplace_predict(x)


@dataclass
class LightGBMTrees:
    booster: Any
    suffix = ".txt"

    @classmethod
    def fit(cls, x: NDArray, y: NDArray, settings: TreeSettings, loss: Loss) -> Self:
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
        return cls(lightgbm.train(parameters, lightgbm.Dataset(x, y), settings.trees))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        import lightgbm

        return cls(lightgbm.Booster(model_str=content.decode()))

    def to_bytes(self) -> bytes:
        return self.booster.model_to_string().encode()

    def predict(self, x: NDArray) -> NDArray:
        return self.booster.predict(x, num_threads=1)


@dataclass
class ScikitLearnTrees:
    """scikit-learn stores models only as pickles, so its fitted trees are kept as arrays of nodes.

    Attributes:
        arrays: for each node its `feature`, `threshold`, `value`, and `left` and `right` children (a leaf is
            its own child); the trees' `roots`; the `baseline`; and whether the link is `logarithmic`.
    """

    arrays: dict[str, NDArray]
    suffix = ".safetensors"

    @classmethod
    def fit(cls, x: NDArray, y: NDArray, settings: TreeSettings, loss: Loss) -> Self:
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
        return cls.of(estimator.fit(x, y))

    @classmethod
    def of(cls, estimator: Any) -> Self:
        trees = [tree.nodes for [tree] in estimator._predictors]
        sizes = [len(tree) for tree in trees]
        nodes, roots = np.concatenate(trees), np.cumsum([0, *sizes[:-1]])
        own, root = np.arange(len(nodes)), np.repeat(roots, sizes)
        arrays = {
            "feature": nodes["feature_idx"].astype(np.int64),
            "threshold": nodes["num_threshold"].copy(),
            "value": nodes["value"].copy(),
            "left": np.where(nodes["is_leaf"], own, root + nodes["left"]),
            "right": np.where(nodes["is_leaf"], own, root + nodes["right"]),
            "roots": roots,
            "baseline": np.ravel(estimator._baseline_prediction),
            "logarithmic": np.array([estimator.loss == "gamma"]),
        }
        return cls(arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(safetensors.numpy.load(content))

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(self.arrays)

    def predict(self, x: NDArray) -> NDArray:
        arrays, rows = self.arrays, np.arange(len(x))
        total = np.repeat(arrays["baseline"], len(x))
        for root in arrays["roots"]:
            node = np.full(len(x), root)
            # Children come after their parent, so this ends when every row has reached a leaf.
            while np.any(arrays["left"][node] > node):
                goes_left = x[rows, arrays["feature"][node]] <= arrays["threshold"][node]
                node = np.where(goes_left, arrays["left"][node], arrays["right"][node])
            total += arrays["value"][node]
        return np.exp(total) if arrays["logarithmic"][0] else total


BOOSTERS: dict[Booster, type[Trees]] = {
    "xgboost": XGBoostTrees,
    "lightgbm": LightGBMTrees,
    "scikit-learn": ScikitLearnTrees,
}
