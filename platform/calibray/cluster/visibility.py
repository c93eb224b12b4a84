"""Making sure, before a job starts, that every node sees its folder and its data."""

from collections.abc import Sequence
from functools import partial

import ray

from calibray.cluster.resources import is_private, on_every_node
from calibray.errors import CalibrayError, InputError
from calibray.storage.locations import Location


def check_shared(folder: Location, data: Sequence[Location] = ()) -> None:
    """Refuse unless every node can write to the `witnessed` folder, and finds the data as it is here."""
    if is_private():
        return
    faults = on_every_node(partial(_fault, folder, {place: _outline(place) for place in data}))
    if fault := next(filter(None, faults.values()), None):
        raise InputError(fault)


def _fault(folder: Location, outlines: dict[Location, object]) -> str | None:
    node, place = ray.util.get_node_ip_address(), folder
    try:
        folder.check_witness()
        (folder / ".witness" / ray.get_runtime_context().get_node_id()).write_bytes(b"")
        for place, outline in outlines.items():
            if _outline(place) != outline:
                return (
                    f"{place}: node {node} does not see this data; put it on a file system that every node "
                    "shares, or at an s3:// address"
                )
    except CalibrayError as error:
        return str(error)
    except OSError as error:
        return f"{place}: node {node} has no access to it: {error}"
    return None


def _outline(place: Location) -> object:
    return place.size if place.is_file() else place.files()
