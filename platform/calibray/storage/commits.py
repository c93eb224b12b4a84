"""The one way to write a folder: its files first, its manifest last.

Object stores cannot rename a folder, so a folder counts as whole when it has a manifest. While it
is being filled it holds a marker, which tells it apart from a user's plain folder of files.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, JsonValue, ValidationError, field_validator

from calibray.errors import InputError, first_fault
from calibray.storage.locations import Location, Place

MANIFEST = "_manifest.json"
UNFINISHED = "_unfinished.json"
FORMAT = 1

Kind = Literal["data", "model", "report", "stage"]
Record = TypeVar("Record", bound=BaseModel)


class Manifest(BaseModel):
    """What a folder is.

    Attributes:
        recipe: the settings that made it, for folders that can be resumed.
        files: each file's size in bytes, by relative path.
        checksums: each file's CRC-32, for a model, where one wrong byte would give wrong sets unnoticed.
        findings: what has been learnt about its content since it was committed, such as a model's verdict.
    """

    format: int = FORMAT
    kind: Kind
    recipe: JsonValue = None
    files: dict[str, int] = {}
    checksums: dict[str, int] = {}
    findings: JsonValue = None

    @field_validator("files", "checksums")
    @classmethod
    def _within_the_folder(cls, files: dict[str, int]) -> dict[str, int]:
        for name in files:
            if "\0" in name or {"", ".."} & set(name.split("/")):
                raise ValueError(f"{name!r} is not a file within the folder")
        return files


@contextmanager
def committing(
    folder: Place, kind: Kind, recipe: JsonValue = None, *, replace: bool = True
) -> Iterator[Location]:
    """Yield the location to write a folder's files to, and commit them when the block ends without error.

    Without a recipe the files are staged on the local disk, so that a failure leaves nothing behind
    and spoils nothing. A model or a report replaces an earlier one of the same shape; data never does.
    Without `replace`, the earlier one must be the same in every byte.

    With a recipe the files are written in place, by any worker. What an interrupted attempt with the
    same recipe finished is still there, to be skipped.
    """
    folder = Location.of(folder)
    manifest = Manifest(kind=kind, recipe=recipe)
    earlier = _claim(folder, manifest)
    if recipe is not None:
        mark_unfinished(folder, manifest)
        yield folder
        names = [name for name in folder.files() if name != UNFINISHED]
    else:
        with folder.scratch() as scratch:
            yield Location.of(scratch)
            names = Location.of(scratch).files()
            if lost := sorted(set(earlier.files) - set(names)):
                raise InputError(
                    f"{folder}: holds a {kind} whose {lost[0]} would be lost; choose another folder"
                )
            if earlier.files and not replace and not _holds_the_same(folder, scratch, names):
                raise InputError(
                    f"{folder}: already holds a different {kind}; choose another folder, or add --replace"
                )
            mark_unfinished(folder, manifest)
            for name in names:
                (folder / name).receive(scratch / name)
    manifest.files = {name: (folder / name).size for name in names}
    if kind == "model":
        manifest.checksums = {name: zlib.crc32((folder / name).read_bytes()) for name in names}
    write_record(manifest, folder / MANIFEST)
    (folder / UNFINISHED).delete()


def is_committed(folder: Place, recipe: JsonValue = None) -> bool:
    """Whether the folder is whole, and was made by this recipe if one is given."""
    manifest = Location.of(folder) / MANIFEST
    return manifest.is_file() and recipe in (None, read_record(Manifest, manifest).recipe)


def read_manifest(folder: Place, kind: Kind) -> Manifest:
    """The manifest of a whole folder of this kind. Anything else is refused, with the cause."""
    folder = Location.of(folder)
    if not folder.exists():
        raise InputError(f"{folder}: no such folder")
    if not (folder / MANIFEST).is_file():
        if (folder / UNFINISHED).is_file():
            raise InputError(f"{folder}: is unfinished; run the command that makes it again")
        raise InputError(f"{folder}: is not a calibray {kind} folder (it has no {MANIFEST})")
    if kind == "model" and folder.is_local:
        _refuse_links(Path(folder.path))
    manifest = read_record(Manifest, folder / MANIFEST)
    if manifest.kind != kind:
        raise InputError(f"{folder}: is a {manifest.kind} folder, not a {kind} folder")
    if manifest.format > FORMAT:
        raise InputError(f"{folder}: has format {manifest.format}, which needs a newer calibray")
    for name, size in manifest.files.items():
        if (folder / name).size != size:
            raise InputError(f"{folder / name}: is missing, or has changed since it was written")
    for name, checksum in manifest.checksums.items():
        if zlib.crc32((folder / name).read_bytes()) != checksum:
            raise InputError(f"{folder / name}: is damaged, or has changed since it was written")
    return manifest


def annotate(folder: Place, kind: Kind, findings: JsonValue) -> None:
    """Set a whole folder's `findings`, in one step that cannot be left half done. A new commit drops them."""
    manifest = read_manifest(folder, kind).model_copy(update={"findings": findings})
    write_record(manifest, Location.of(folder) / MANIFEST)


def write_record(record: BaseModel, file: Location) -> None:
    file.write_text(record.model_dump_json(indent=2) + "\n")


def read_record(record: type[Record], file: Location) -> Record:
    """Read a JSON file that calibray wrote."""
    try:
        return record.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise InputError(f"{file}: is damaged: {first_fault(error)}") from None


def _refuse_links(folder: Path) -> None:
    """A model may come from a stranger, and must not make us read anything but itself."""
    for path in folder.rglob("*"):
        if path.is_symlink():
            raise InputError(f"{path}: is a link, which a model may not hold; copy the folder with `cp -rL`")


def _claim(folder: Location, manifest: Manifest) -> Manifest:
    """Refuse a folder whose content writing would spoil; return the manifest of what is there."""
    if folder.is_file():
        raise InputError(f"{folder}: is a file, not a folder")
    names = folder.files()
    marker = next((name for name in (MANIFEST, UNFINISHED) if name in names), None)
    if marker is None:
        if names:
            raise InputError(
                f"{folder}: already holds other files, such as {names[0]}; choose another folder"
            )
        return manifest
    earlier = read_record(Manifest, folder / marker)
    replaces_data = marker == MANIFEST and manifest.kind == "data" and manifest.recipe is None
    if replaces_data or (earlier.kind, earlier.recipe) != (manifest.kind, manifest.recipe):
        raise InputError(
            f"{folder}: already holds a different {earlier.kind} folder; choose another, or delete it"
        )
    return earlier


def _holds_the_same(folder: Location, scratch: Path, names: list[str]) -> bool:
    return all(
        (folder / name).is_file() and (folder / name).read_bytes() == (scratch / name).read_bytes()
        for name in names
    )


def mark_unfinished(folder: Location, manifest: Manifest) -> None:
    write_record(manifest, folder / UNFINISHED)
    (folder / MANIFEST).delete()
