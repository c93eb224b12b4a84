"""Job files: finding one, applying `--set`, and checking it against its typed settings."""

import difflib
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, Field, ValidationError
from ruamel.yaml import YAML
from typing_extensions import is_typeddict

from calibray.errors import InputError, first_fault, naming
from calibray.runs.yaml_text import MAX_DEPTH, parse_yaml
from calibray.storage.locations import Location
from calibray.training.settings import Settings

MAX_JOB_BYTES = 200_000
SCIENTIFIC = re.compile(r"\d+(\.\d*)?[eE]\+?\d+")

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the jobs inside the package; a checkout has them at its top.
BUILT_IN = _PACKAGE / "jobs" if (_PACKAGE / "jobs").is_dir() else _PACKAGE.parents[1] / "jobs"


def listed(value: Any) -> Any:
    """For a setting that takes none, one or several."""
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def leaves(tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The values in nested mappings, by their dotted keys.

    >>> dict(leaves({"a": {"b": 1, "c": {}}, "d.e": [2]}))
    {'a.b': 1, 'a.c': {}, 'd.e': [2]}
    """
    for key, value in tree.items():
        if value and isinstance(value, Mapping):
            yield from ((f"{key}.{rest}", leaf) for rest, leaf in leaves(value))
        else:
            yield str(key), value


def _absolute(paths: Any) -> Any:
    """One path or several, made absolute, so that a job names the same data from any folder."""
    paths = listed(paths)
    if not all(isinstance(path, str) and path for path in paths):
        raise ValueError("must be a path, or a list of paths; put one that looks like a number in quotes")
    return [path if Location.of(path).scheme else str(Location.of(path)) for path in paths]


Paths = Annotated[list[str], BeforeValidator(_absolute)]


class Job(Settings):
    """What every job says."""

    problem: str
    seed: int = Field(default=0, ge=0, lt=2**32)

    def continues(self, earlier: dict[str, Any]) -> bool:
        """Whether this job may go on in the folder of the `earlier` one."""
        return type(self).model_validate(earlier) == self

    @property
    def left_open(self) -> dict[str, Any]:
        """As pydantic's `exclude`, the settings that only the machine that runs it can fill in."""
        return {}

    def implied(self) -> dict[str, Any]:
        """By dotted key, defaults that depend on its other settings, or on the files that those name."""
        return {}

    def earlier_design(self, earlier: dict[str, Any]) -> dict[str, Any]:
        """By dotted key, what it keeps of the `earlier` job in its folder, unless the user says otherwise."""
        return {}

    def to_yaml(self, exclude: dict[str, Any] | None = None) -> str:
        text = io.StringIO()
        yaml = YAML(typ="safe")
        yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
        yaml.dump(self.model_dump(mode="json", exclude=exclude), text)
        return text.getvalue()


Typed = TypeVar("Typed", bound=Settings)


@dataclass(frozen=True)
class JobFile:
    """A job as it was written, with `--set` applied, before its kind is known.

    Attributes:
        stated: the dotted keys that the user gave, as opposed to a built-in job.
    """

    name: str
    source: str
    content: dict[str, Any]
    stated: frozenset[str] = frozenset()

    @classmethod
    def read(cls, job: str, overrides: Sequence[str] = ()) -> Self:
        """Read a YAML file, or the built-in job of that name."""
        file = Location.of(job)
        if is_built_in := not file.is_file():
            names = sorted(path.stem for path in BUILT_IN.glob("*.yaml"))
            if job not in names:
                raise InputError(f"{job}: no such file; the built-in jobs are {', '.join(names)}")
            file = Location.of(BUILT_IN / f"{job}.yaml")
        content = read_yaml(file)
        given = {} if is_built_in else content
        for override in overrides:
            key, equals, text = override.partition("=")
            with naming(f"--set {key}"):
                if not equals or not key.strip():
                    raise InputError("expected KEY=VALUE")
                path, value = _keys_in(key), _value(text.strip())
                content, given = _with(content, path, value), given | {".".join(path): value}
        return cls(
            Path(file.name).stem,
            job,
            content,
            frozenset(key for key, value in leaves(given) if value is not None),
        )

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """A copy with each dotted key set to its value."""
        content = self.content
        for key, value in values.items():
            with naming(key):
                content = _with(content, _keys_in(key), value)
        return replace(self, content=content)

    def as_job(self, kind: type[Typed]) -> Typed:
        try:
            return kind.model_validate(self.content)
        except ValidationError as error:
            # A misspelt key is also a missing one, and the spelling is the cause.
            for fault in error.errors(include_input=False):
                if fault["type"] == "extra_forbidden":
                    key, advice = ".".join(map(str, fault["loc"])), _suggestion(kind, fault["loc"])
                    raise InputError(f"{self.source}: unknown key {key}{advice}") from None
            raise InputError(f"{self.source}: {first_fault(error)}") from None


def read_yaml(file: Location) -> dict[str, Any]:
    with naming(file):
        if file.is_file() and file.size > MAX_JOB_BYTES:
            raise InputError(f"is larger than a job file may be ({MAX_JOB_BYTES:,} bytes)")
        content = parse_yaml(file.read_bytes())
        if not isinstance(content, dict):
            raise InputError("a job file holds lines of the form `key: value`")
    return content


def _keys_in(dotted: str) -> list[str]:
    if dotted.count(".") >= MAX_DEPTH:
        raise InputError(f"has over {MAX_DEPTH} parts")
    return dotted.strip().split(".")


def _value(text: str) -> Any:
    """Plain values stay text until the job's types are known, so a path may hold any character.

    A count such as 1e5 is the exception, since text of that form does not pass for an integer.
    """
    is_yaml = text in ("null", "~") or text.startswith(("[", "{", '"', "'")) or SCIENTIFIC.fullmatch(text)
    return parse_yaml(text) if is_yaml else text


def _with(content: Any, path: list[str], value: Any) -> Any:
    """A copy with the value at that path of keys or list positions."""
    if not path:
        return value
    key, rest = path[0], path[1:]
    if key.isdecimal():
        positions = list(map(str, range(len(content)))) if isinstance(content, list) else []
        if key not in positions:
            raise InputError(f"the job lists no item {key} there (the first is 0); set the whole list")
        return [_with(item, rest, value) if index == int(key) else item for index, item in enumerate(content)]
    if isinstance(content, list) and key in content:
        raise InputError(f"{key} stands in a list, which holds no settings; write that list as a mapping")
    content = content if isinstance(content, dict) else {}
    return content | {key: _with(content.get(key), rest, value)}


def _suggestion(kind: type[BaseModel], place: tuple[int | str, ...]) -> str:
    """The nearest key beside the unknown one, or else the nearest anywhere in the job."""
    *parents, name = (part for part in place if isinstance(part, str))
    keys = list(_keys(kind))
    beside = [key for key in keys if list(key[:-1]) == parents]
    for candidates in (beside, keys[::-1]):
        spelt = {key[-1]: ".".join(key) for key in candidates}
        if nearest := difflib.get_close_matches(name.lower(), spelt, 1):
            return f"; did you mean {spelt[nearest[0]]}?"
    return f"; the keys here are {', '.join(key[-1] for key in beside)}" if beside else ""


def _keys(annotation: Any) -> Iterator[tuple[str, ...]]:
    fields = annotation.__annotations__ if is_typeddict(annotation) else {}
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = {name: field.annotation for name, field in annotation.model_fields.items()}
    for name, kind in fields.items():
        yield (name,)
        yield from ((name, *key) for key in _keys(kind))
    for argument in get_args(annotation):
        yield from _keys(argument)
