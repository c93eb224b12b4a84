"""A path through the rows that keeps neighbours in θ together."""

import numpy as np
from scipy import stats


def along_z_curve(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An order of the rows in which those that follow each other are near in θ: Morton's, on the ranks."""
    shuffled = rng.permutation(len(theta))
    bits = min(len(theta).bit_length() // theta.shape[1] + 2, 62 // theta.shape[1])
    cells = ((stats.rankdata(theta[shuffled], axis=0) - 1) / len(theta) * 2**bits).astype(np.int64).T.copy()
    keys = np.zeros(len(theta), np.int64)
    for bit in reversed(range(bits)):
        for column in cells:
            keys = keys << 1 | column >> bit & 1
    return shuffled[np.argsort(keys, kind="stable")]
