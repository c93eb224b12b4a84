"""The classifier two-sample test: how well boosted trees tell two samples apart."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import xgboost
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

FOLDS = 5
TREES = 200
BOOSTING = {
    "objective": "binary:logistic",
    "max_depth": 4,
    "learning_rate": 0.05,
    "subsample": 0.8,
    "colsample_bytree": 0.5,
    "max_bin": 64,
    "nthread": 1,
}


@dataclass(frozen=True)
class Separation:
    """The area under the ROC curve: 0.5 for samples that look alike, 1 for ones that never do."""

    auc: float
    error: float
    events: tuple[int, int]


def area(
    is_second: NDArray[np.bool_], score: NDArray[np.floating], weight: NDArray[np.float64]
) -> Separation:
    """The weighted AUC, with Hanley and McNeil's standard error at Kish's sample sizes."""
    auc = float(roc_auc_score(is_second, score, sample_weight=weight))
    m, n = (weight[rows].sum() ** 2 / (weight[rows] ** 2).sum() for rows in (~is_second, is_second))
    high = max(auc, 1 - auc)
    variance = (
        high * (1 - high) * (1 + (m + n - 2) / 2 * ((1 - high) / (2 - high) + high / (1 + high))) / (m * n)
    )
    return Separation(auc, float(np.sqrt(variance)), (int((~is_second).sum()), int(is_second.sum())))


def separate(
    inputs: NDArray[np.floating],
    is_second: NDArray[np.bool_],
    weight: NDArray[np.float64],
    order: NDArray[np.floating],
) -> Separation:
    """The AUC of scores from trees that never saw the event that they score."""
    fold = _folds(is_second, order)
    weight = np.where(is_second, weight / weight[is_second].sum(), weight / weight[~is_second].sum())
    weight /= weight.max()
    score = np.empty(len(inputs))

    def score_fold(index: int) -> None:
        held_out = fold == index
        seen = xgboost.QuantileDMatrix(
            inputs[~held_out],
            is_second[~held_out],
            weight=weight[~held_out],
            max_bin=BOOSTING["max_bin"],
            nthread=1,
        )
        score[held_out] = xgboost.train(BOOSTING, seen, TREES).inplace_predict(inputs[held_out])

    # One thread for each fold keeps the result the same on any number of cores.
    with ThreadPoolExecutor(FOLDS) as threads:
        list(threads.map(score_fold, range(FOLDS)))
    result = area(is_second, score, weight)
    # Each event also trains the trees that score the others, which doubles the variance for like samples.
    return replace(result, error=result.error * 2**0.5)


def _folds(is_second: NDArray[np.bool_], order: NDArray[np.floating]) -> NDArray[np.int64]:
    """Each event's fold. Dealing in ascending `order` gives all folds one spectrum, in each sample.

    Two samples from one seed hold the same muons. Trees that saw one twin would give the other its label,
    and so hide a difference. The n-th events of a value in the two samples therefore go to one fold.
    """
    repeat = np.empty(len(order), np.int64)
    for rows in (np.flatnonzero(~is_second), np.flatnonzero(is_second)):
        rows = rows[np.argsort(order[rows], kind="stable")]
        repeat[rows] = np.arange(len(rows)) - np.searchsorted(order[rows], order[rows])
    _, muon = np.unique(np.column_stack([order, repeat]), axis=0, return_inverse=True)
    samples = np.bincount(muon, 1 + is_second)
    fold = np.empty(len(samples), np.int64)
    for alike in (samples == each for each in np.unique(samples)):
        fold[alike] = np.arange(alike.sum()) % FOLDS
    return fold[muon]
