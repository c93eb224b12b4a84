"""A file or folder at a path or URI, on PyArrow's file systems."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from calibray.errors import InputError


@dataclass(frozen=True)
class Location:
    """Where something is stored. It can be sent to a worker, whatever that worker's directory.

    Attributes:
        path: the absolute path within the file system.
        scheme: the URI's scheme, or nothing for the local disk.
        authority: what stands between the URI's `//` and its path, such as a bucket.
        witness: a file that must be in sight of whoever writes here: see `witnessed`.
    """

    path: str
    scheme: str = ""
    authority: str = ""
    witness: str = field(default="", compare=False, repr=False)

    @staticmethod
    def of(place: Place) -> Location:
        if isinstance(place, Location):
            return place
        text = os.fspath(place)
        scheme, is_uri, rest = text.partition("://")
        if not is_uri or scheme == "file":
            return Location(_absolute(unquote(rest) if is_uri else text))
        authority, _, path = rest.partition("/")
        # Addresses are written into run folders and logs. A secret key may hold a slash.
        if re.match(r"[^/]*:.*@", rest) or "?" in rest:
            raise InputError(
                f"a {scheme}:// address may hold no password and no options: set them in the environment"
            )
        try:
            _, root = _opened(scheme, authority)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{text}: {error}") from None
        return Location(posixpath.join(root, *filter(None, path.split("/"))), scheme, authority)

    def __str__(self) -> str:
        # A bucket is the start of its paths, but a server is not.
        server = self.authority if self.path.startswith("/") else ""
        return f"{self.scheme}://{server}{self.path}" if self.scheme else self.path

    def __truediv__(self, name: str) -> Location:
        return replace(self, path=posixpath.join(self.path, name))

    @property
    def filesystem(self) -> fs.FileSystem:
        """Each process opens its own, with its own credentials, so that none is ever sent to a worker."""
        return _opened(self.scheme, self.authority)[0] if self.scheme else fs.LocalFileSystem()

    @property
    def is_local(self) -> bool:
        return not self.scheme

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def suffix(self) -> str:
        """The extension with its dot, in lower case."""
        return posixpath.splitext(self.path)[1].lower()

    @property
    def parent(self) -> Location:
        return replace(self, path=posixpath.dirname(self.path))

    @property
    def size(self) -> int:
        return self._info().size

    def exists(self) -> bool:
        return self._info().type != fs.FileType.NotFound

    def is_file(self) -> bool:
        return self._info().type == fs.FileType.File

    def is_folder(self) -> bool:
        return self._info().type == fs.FileType.Directory

    def files(self) -> list[str]:
        """The sorted relative paths of the files below this folder, less those still being staged."""
        selector = fs.FileSelector(self.path, recursive=True, allow_not_found=True)
        paths = (info.path for info in self.filesystem.get_file_info(selector) if info.is_file)
        names = (posixpath.relpath(path, self.path) for path in paths)
        return sorted(name for name in names if "/." not in f"/{name}")

    def open(self) -> pa.NativeFile:
        """Open the file for reading, with random access."""
        if not self.is_file():
            raise InputError(f"{self}: {'is a folder, not a file' if self.exists() else 'no such file'}")
        try:
            return self.filesystem.open_input_file(self.path)
        except PermissionError:
            raise InputError(f"{self}: no permission to read it") from None

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def write_bytes(self, content: bytes) -> None:
        with self.staged() as path:
            path.write_bytes(content)

    def write_text(self, text: str) -> None:
        self.write_bytes(text.encode())

    @contextmanager
    def fetched(self) -> Iterator[Path]:
        """Yield a local copy of the file, for readers that take only a path."""
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / self.name).write_bytes(self.read_bytes())
            yield Path(folder) / self.name

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Yield a local path to write to. The file appears here whole when the block ends, or not at all."""
        if self.is_folder():
            raise InputError(f"{self}: is a folder, not a file")
        with self.scratch() as folder:
            yield folder / self.name
            self.receive(folder / self.name)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A hidden temporary folder: on this location's own disk, if it has one, so that moves are atomic."""
        if self.is_local:
            self.check_witness()
            home = next(parent for parent in Path(self.path).parents if parent.exists())
        else:
            home = Path(tempfile.gettempdir())
        folder = home / f".calibray-{uuid.uuid4().hex}"
        try:
            folder.mkdir()
        except (PermissionError, NotADirectoryError) as error:
            raise InputError(f"{self}: cannot write here ({home}: {error.strerror})") from None
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def receive(self, source: Path) -> None:
        """Make a finished file from `scratch` this location's content, in one step."""
        if self.is_local:
            Path(self.path).parent.mkdir(parents=True, exist_ok=True)
            source.replace(self.path)
        else:
            # An object store shows an upload only once it is complete.
            fs.copy_files(str(source), self.path, destination_filesystem=self.filesystem)

    def delete(self) -> None:
        """Remove the file, or the folder with all that it holds, if it exists."""
        if self.is_file():
            self.filesystem.delete_file(self.path)
        elif self.is_folder():
            if not self.is_local:
                # Some stores deny deleting in bulk to a key that is limited to a prefix. A folder's own
                # files go first, so that no manifest outlives what it lists.
                held = self.filesystem.get_file_info(fs.FileSelector(self.path))
                for info in sorted(held, key=lambda info: (not info.is_file, info.base_name)):
                    (self / info.base_name).delete()
            self.filesystem.delete_dir(self.path)

    @contextmanager
    def witnessed(self) -> Iterator[Location]:
        """This folder, as a location that refuses a writer who has another disk under the same path.

        A node that joins a cluster late would otherwise fill a folder of its own, unnoticed.
        """
        witnesses = self / ".witness"
        witnesses.delete()
        (witness := witnesses / uuid.uuid4().hex).write_bytes(b"")
        try:
            yield replace(self, witness=witness.path)
        finally:
            witnesses.delete()

    def check_witness(self) -> None:
        if self.witness and not (witness := replace(self, path=self.witness)).is_file():
            raise InputError(
                f"{witness.parent.parent}: node {socket.gethostname()} does not see this folder; "
                "put it on a file system that every node shares, or at an s3:// address"
            )

    def _info(self) -> fs.FileInfo:
        try:
            return self.filesystem.get_file_info(self.path)
        except OSError as error:
            if "ACCESS_DENIED" in str(error):
                raise InputError(
                    f"{self}: access denied to {socket.gethostname()}; check that machine's AWS credentials"
                ) from None
            raise


def _absolute(text: str) -> str:
    try:
        given = Path(text).expanduser()
        target = given.resolve()
        # Readers go by a file's extension, which a link's target need not have.
        path = (
            target
            if target.suffix == given.suffix or target.is_dir()
            else given.parent.resolve() / given.name
        )
        return path.as_posix().encode().decode()
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{text!r}: is not a usable path: {error}") from None


@cache
def _opened(scheme: str, authority: str) -> tuple[fs.FileSystem, str]:
    """A file system and its root. One client, with its connections, serves a whole process."""
    return fs.FileSystem.from_uri(f"{scheme}://{authority}/")


Place = str | os.PathLike[str] | Location
