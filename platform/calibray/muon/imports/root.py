"""Read a TTree or an RNTuple. A member of a record or an object goes by its path, such as `event.hits.e`."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import IO, Any

import pyarrow as pa

from calibray.errors import InputError
from calibray.muon.imports.arrays import event_column, rows_per_batch
from calibray.muon.imports.conversion import Conversion


def read_root(stream: IO[bytes], conversion: Conversion) -> Iterator[pa.Table]:
    import uproot

    with uproot.open(stream, array_cache=None) as file:
        trees = file.keys(filter_classname=["TTree", "TNtuple*", "*RNTuple"], cycle=False)
        name = conversion.layout.tree or (trees[0] if len(trees) == 1 else "B4")
        if name not in trees:
            others = ", ".join(trees) or "none"
            raise InputError(f"{conversion.source}: has no tree {name} (it has {others}); choose with --tree")
        tree = file[name]
        keys, scalars = _survey(tree)
        roles = conversion.layout.roles(list(keys), conversion.source)
        wanted = [name for name in keys if name in roles or name in scalars]
        branches = list(dict.fromkeys(keys[name] for name in wanted))
        readers = [tree[key].iterate(step_size=rows_per_batch(conversion)) for key in branches]
        for batches in zip(*readers, strict=True):
            members: dict[str, Any] = {}
            for key, batch in zip(branches, batches, strict=True):
                members |= _members(key, batch)
            yield pa.table({name: _column(name, members[name], conversion) for name in wanted})


def _survey(tree: Any) -> tuple[dict[str, str], set[str]]:
    """The branch that holds each member, and the members that have one plain value an event."""
    import awkward as ak

    keys, scalars = {}, set()
    for key in tree.keys():  # noqa: SIM118
        if tree[key].keys():
            continue
        try:
            members = _members(key, tree[key].arrays(entry_stop=0))
        except OSError:
            raise
        except Exception:
            # uproot raises errors of many kinds for an object that it cannot decode, and the rest may do.
            continue
        for name, values in members.items():
            keys[name] = key
            if not pa.types.is_nested(ak.to_arrow(values, extensionarray=False).type):
                scalars.add(name)
    return keys, scalars


def _members(key: str, batch: Any) -> dict[str, Any]:
    """The innermost members of a branch's batch, by their paths."""
    # A split object's branches may repeat their parent's name, as in `hits/hits.e`.
    steps = pairwise([*key.split("/"), ""])
    path = [name.rstrip(".") for name, child in steps if not child.startswith(f"{name.rstrip('.')}.")]
    return _flattened(".".join(path), batch[batch.fields[0]])


def _flattened(path: str, values: Any) -> dict[str, Any]:
    if not values.fields:
        return {path: values}
    inner = (_flattened(f"{path}.{field}", values[field]) for field in values.fields)
    return {name: member for members in inner for name, member in members.items()}


def _column(name: str, values: Any, conversion: Conversion) -> pa.Array:
    import awkward as ak

    if values.ndim > 2 or isinstance(values.type.content, ak.types.RegularType):
        return event_column(name, values.to_numpy(allow_missing=False), conversion)
    return ak.to_arrow(values, extensionarray=False, string_to32=True)
