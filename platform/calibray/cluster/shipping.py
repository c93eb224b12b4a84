"""What travels to a cluster: calibray, a user's modules and their object store's address, but no data."""

import ast
import importlib.metadata
import importlib.util
import inspect
import os
import shutil
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from calibray.errors import InputError

MOST_OWN_FILES = 5000

_PACKAGE = Path(__file__).parents[1]


def packed(folder: Path, module: str | None = None) -> dict[str, Any]:
    """Copy the code into an empty folder, and return the runtime environment that makes Ray send it.

    calibray goes apart from the user's code, so that a node keeps it, with what Numba has compiled, from
    one job to the next.
    """
    shutil.copytree(_PACKAGE, folder / "calibray", ignore=shutil.ignore_patterns("__pycache__"))
    (own := folder / "own").mkdir()
    sources = own_sources(module) if module else {}
    for name, source in sources.items():
        (own / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, own / name)
    return {"py_modules": [str(folder / "calibray")]} | ({"working_dir": str(own)} if sources else {})


def store_variables() -> dict[str, str]:
    """The variables that name an object store other than AWS. Nodes without them would ask AWS."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", "")
    # An address on loopback is this machine's end of a tunnel, and the nodes know the other.
    if urlsplit(endpoint).hostname in (None, "localhost", "127.0.0.1", "::1"):
        return {}
    names = "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION"
    return {name: os.environ[name] for name in names if name in os.environ}


def own_sources(module: str) -> dict[Path, Path]:
    """The Python files of this module's package, and of every package of the user's that they import.

    Each is listed under its path from the top of its package. What pip has installed is not the user's.
    """
    sources: dict[Path, Path] = {}
    waiting, seen = [module.partition(".")[0]], {"calibray", "__main__", *sys.stdlib_module_names}
    if module == "__main__":
        used = map(inspect.getmodule, list(vars(sys.modules[module]).values()))
        waiting = [each.__name__.partition(".")[0] for each in used if each and is_own(each)]
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            for path, source in _files_of(name):
                sources[path] = source
                waiting += _imported_by(source)
                if len(sources) > MOST_OWN_FILES:
                    raise InputError(f"{name}: has over {MOST_OWN_FILES:,} files; install it on the cluster")
    return sources


def is_own(module: ModuleType | None) -> bool:
    """Whether it is a user's script, notebook or module, which workers may not have."""
    if module is None or module.__name__.partition(".")[0] in _distributed():
        return False
    file = getattr(module, "__file__", None)
    return module.__name__ == "__main__" or (file is not None and not _is_installed(Path(file)))


@cache
def _distributed() -> set[str]:
    """Packages that pip has put anywhere, such as on a shared disk that PYTHONPATH names."""
    return {"calibray", *importlib.metadata.packages_distributions()} - {"__main__"}


def _is_installed(path: Path) -> bool:
    places = *site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")
    return any(map(path.is_relative_to, places))


def _files_of(name: str) -> Iterator[tuple[Path, Path]]:
    if (spec := importlib.util.find_spec(name)) is None:
        return
    for top in map(Path, spec.submodule_search_locations or filter(None, [spec.origin])):
        if not _is_installed(top):
            for source in top.rglob("*.py") if top.is_dir() else [top]:
                path = Path(name, source.relative_to(top)) if top.is_dir() else Path(top.name)
                # What cannot be imported, such as a virtual environment in `.venv`, is no part of it.
                if source.suffix == ".py" and all(map(str.isidentifier, path.with_suffix("").parts)):
                    yield path, source


def _imported_by(source: Path) -> Iterator[str]:
    """The top-level names that a file imports, within functions too."""
    try:
        tree = ast.parse(source.read_bytes())
    except SyntaxError:
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
