"""Read events from a TTree or an RNTuple, a batch at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from calibray.errors import InputError
from calibray.muon.imports.arrays import event_column, rows_per_batch
from calibray.muon.imports.conversion import Conversion
from calibray.storage.root import members, survey, tree_names


def read_root(stream: IO[bytes], conversion: Conversion) -> Iterator[pa.Table]:
    import uproot

    with uproot.open(stream, array_cache=None) as file:
        trees = tree_names(file)
        name = conversion.layout.tree or (trees[0] if len(trees) == 1 else "B4")
        if name not in trees:
            others = ", ".join(trees) or "none"
            raise InputError(f"{conversion.source}: has no tree {name} (it has {others}); choose with --tree")
        tree = file[name]
        keys, scalars = survey(tree)
        roles = conversion.layout.roles(list(keys), conversion.source)
        wanted = [name for name in keys if name in roles or name in scalars]
        branches = list(dict.fromkeys(keys[name] for name in wanted))
        readers = [tree[key].iterate(step_size=rows_per_batch(conversion)) for key in branches]
        for batches in zip(*readers, strict=True):
            found: dict[str, Any] = {}
            for key, batch in zip(branches, batches, strict=True):
                found |= members(key, batch)
            yield pa.table({name: _column(name, found[name], conversion) for name in wanted})


def _column(name: str, values: Any, conversion: Conversion) -> pa.Array:
    import awkward as ak

    if values.ndim > 2 or isinstance(values.type.content, ak.types.RegularType):
        return event_column(name, values.to_numpy(allow_missing=False), conversion)
    return ak.to_arrow(values, extensionarray=False, string_to32=True)
