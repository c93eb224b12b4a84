"""The published HDF5 folds of Kieseler et al. (Zenodo record 5163817).

A fold's `matrix_inputs` has six rows: value, event, channel, z, x and y. Its `targets` are energies in
GeV, or −1 where they are withheld. Its standardised features are left: ours come from the hits.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa

from calibray.errors import InputError
from calibray.muon.files import ROWS_PER_GROUP
from calibray.muon.imports.conversion import Conversion

if TYPE_CHECKING:
    import h5py

HITS_PER_READ = 1 << 18
WITHHELD = -1


def has_folds(stream: IO[bytes]) -> bool:
    import h5py

    with h5py.File(stream) as file:
        return bool(_fold_numbers(file))


def _fold_numbers(file: h5py.File) -> list[int]:
    return sorted(int(match[1]) for name in file if (match := re.fullmatch(r"fold_(\d+)", name)))


def read_folds(stream: IO[bytes], conversion: Conversion) -> Iterator[pa.Table]:
    import h5py

    cells = conversion.layout.shape(conversion.detector)
    with h5py.File(stream) as file:
        if "meta_data/matrix_feats" in file:
            shape = tuple(json.loads(file["meta_data/matrix_feats"][()])["shape"])
            if shape != (1, *cells):
                raise InputError(
                    f"{conversion.source}: has events of shape {shape}, not {(1, *cells)}; see --cells"
                )
        for number in _fold_numbers(file):
            for table in _read_fold(file[f"fold_{number}"], cells, f"{conversion.source}: fold_{number}"):
                yield table.append_column("fold", pa.array(np.full(len(table), number, np.int32)))


def _read_fold(fold: h5py.Group, cells: tuple[int, ...], place: str) -> Iterator[pa.Table]:
    hits = fold.get("matrix_inputs")
    if "targets" not in fold or hits is None or hits.ndim != 2 or len(hits) != 6:
        raise InputError(f"{place}: needs targets, and matrix_inputs of shape (6, non-zeros)")
    energy = fold["targets"][()].reshape(-1)
    # Knowing which events each stretch of hits holds lets a batch read only its own, in any order.
    stretches = [slice(start, start + HITS_PER_READ) for start in range(0, hits.shape[1], HITS_PER_READ)]
    spans = [(event.min(), event.max()) for event in (hits[1, stretch] for stretch in stretches)]
    if not all(low >= 0 and high < len(energy) for low, high in spans):
        raise InputError(f"{place}: has hits of events other than its {len(energy)} targets")
    for first in range(0, len(energy), ROWS_PER_GROUP):
        last, found = min(first + ROWS_PER_GROUP, len(energy)), [np.empty((6, 0), hits.dtype)]
        for stretch, (low, high) in zip(stretches, spans, strict=True):
            if low < last and high >= first:
                block = hits[:, stretch]
                is_inside = low >= first and high < last
                found.append(block if is_inside else block[:, (block[1] >= first) & (block[1] < last)])
        batch = np.concatenate(found, axis=1)
        if (np.diff(batch[1]) < 0).any():
            batch = batch[:, np.argsort(batch[1], kind="stable")]
        index = batch[2:]
        outside = (index < 0) | (index >= np.array([1, *cells])[:, None]) | (index != np.floor(index))
        if outside.any():
            _, event, *where = batch[:, outside.any(axis=0).argmax()]
            cause = f"channel, z, x, y = {', '.join(f'{i:g}' for i in where)} is outside the detector"
            raise InputError(f"{place}: event {event:.0f}: {cause}")
        offsets = np.searchsorted(batch[1], np.arange(first, last + 1, dtype=batch.dtype))
        cell = np.ravel_multi_index(tuple(index[1:].astype(np.int64)), cells)
        yield pa.table(
            {
                "energy": pa.array(energy[first:last], mask=energy[first:last] == WITHHELD),
                "cell": pa.LargeListArray.from_arrays(offsets, cell),
                "deposit": pa.LargeListArray.from_arrays(offsets, batch[0]),
                "event": np.arange(first, last),
            }
        )
