"""Which matrices are like those of a job's data. For any other, a network errs without showing it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from calibray.cicy.enumeration.closure import is_listed
from calibray.cicy.kernels import Batch, unpadded
from calibray.cicy.networks.settings import PADDED

SIZES = ("number of rows", "number of columns", "largest degree", "largest projective space")
UNLISTED = "no set: the matrix is not in the list, and the network has met only matrices that are"

Sizes = tuple[int, int, int, int]


class Extent(BaseModel):
    """The least and the greatest of each of `SIZES`, and whether all the matrices are in their list."""

    least: Sizes
    most: Sizes
    all_listed: bool

    @staticmethod
    def of_list(dimension: int) -> Extent:
        """The extremes are the hypersurface in one projective space, and the intersection of quadrics."""
        most = *PADDED[dimension], dimension + 2, 2 * dimension + 1
        return Extent(least=(1, 1, 1, 1), most=most, all_listed=True)

    @staticmethod
    def of(batches: Iterable[Batch]) -> Extent:
        sizes, all_listed = [], True
        for batch in batches:
            sizes.append(_sizes(batch))
            all_listed = all_listed and all(map(_is_listed, batch))
        every = np.concatenate(sizes)
        return Extent(least=every.min(0).tolist(), most=every.max(0).tolist(), all_listed=all_listed)

    def reasons(self, batch: Batch) -> list[str | None]:
        """Why each connected matrix gets no set, or None."""
        sizes = _sizes(batch)
        beyond = (sizes < self.least) | (sizes > self.most)
        found: list[str | None] = [None] * len(batch)
        for index, which in enumerate(beyond.argmax(1)):
            if beyond[index, which]:
                found[index] = (
                    f"no set: its {SIZES[which]} is {sizes[index, which]}, and in the network's data it was "
                    f"from {self.least[which]} to {self.most[which]}"
                )
            elif self.all_listed and not _is_listed(batch[index]):
                found[index] = UNLISTED
        return found


def _sizes(batch: Batch) -> NDArray[np.int64]:
    shape = batch.any(axis=2).sum(axis=1), batch.any(axis=1).sum(axis=1)
    return np.column_stack([*shape, batch.max(axis=(1, 2)), batch.sum(axis=2).max(axis=1) - 1])


def _is_listed(padded: NDArray[np.int8]) -> bool:
    return is_listed(unpadded(np.array(padded)))
