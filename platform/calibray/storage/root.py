"""ROOT's TTrees and RNTuples. A member of a record or an object goes by its path, such as `event.hits.e`."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import IO, Any

import pyarrow as pa

from calibray.errors import InputError
from calibray.storage.headers import plain_name
from calibray.storage.locations import Place

MAGIC = b"root\0"


def split_tree(place: Place) -> tuple[Place, str | None]:
    """The file, and the tree if one is named after it, as uproot names it.

    >>> split_tree("fits.root:results/test"), split_tree("fits.csv")
    (('fits.root', 'results/test'), ('fits.csv', None))
    """
    named = re.fullmatch(r"(.*\.root):([^:]+)", str(place))
    return (named[1], named[2]) if named else (place, None)


def read_tree(stream: IO[bytes], source: str, name: str | None, expected: Iterable[str]) -> pa.Table:
    """The members with one value an entry, and any `expected` ones that hold lists."""
    import awkward as ak
    import uproot

    try:
        with uproot.open(stream, array_cache=None) as file:
            trees = tree_names(file)
            name = name or (trees[0] if len(trees) == 1 else None)
            if name not in trees:
                choice = f"has no tree {name}" if name else "needs the name of a tree"
                raise InputError(
                    f"{source}: {choice}, as in FILE.root:TREE; it has {', '.join(trees) or 'none'}"
                )
            keys, scalars = survey(tree := file[name])
            asked = set(map(plain_name, expected))
            wanted = [each for each in keys if each in scalars or plain_name(each) in asked]
            found: dict[str, Any] = {}
            for key in dict.fromkeys(keys[each] for each in wanted):
                found |= members(key, tree[key].arrays())
            return pa.table(
                {each: ak.to_arrow(found[each], extensionarray=False, string_to32=True) for each in wanted}
            )
    except (InputError, MemoryError):
        raise
    except Exception as error:
        # uproot raises errors of many kinds for a damaged file.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{source}: cannot be read as a ROOT file: {cause}") from None


def tree_names(file: Any) -> list[str]:
    return file.keys(filter_classname=["TTree", "TNtuple*", "*RNTuple"], cycle=False)


def survey(tree: Any) -> tuple[dict[str, str], set[str]]:
    """The branch that holds each member, and the members that have one plain value an event."""
    import awkward as ak

    keys, scalars = {}, set()
    for key in tree.keys():  # noqa: SIM118
        if tree[key].keys():
            continue
        try:
            found = members(key, tree[key].arrays(entry_stop=0))
        except OSError:
            raise
        except Exception:
            # uproot raises errors of many kinds for an object that it cannot decode, and the rest may do.
            continue
        for name, values in found.items():
            keys[name] = key
            if not pa.types.is_nested(ak.to_arrow(values, extensionarray=False).type):
                scalars.add(name)
    return keys, scalars


def members(key: str, batch: Any) -> dict[str, Any]:
    """The innermost members of a branch's batch, by their paths."""
    # A split object's branches may repeat their parent's name, as in `hits/hits.e`.
    steps = pairwise([*key.split("/"), ""])
    path = [name.rstrip(".") for name, child in steps if not child.startswith(f"{name.rstrip('.')}.")]
    return _flattened(".".join(path), batch[batch.fields[0]])


def _flattened(path: str, values: Any) -> dict[str, Any]:
    if not values.fields:
        return {path: values}
    inner = (_flattened(f"{path}.{field}", values[field]) for field in values.fields)
    return {name: member for each in inner for name, member in each.items()}
