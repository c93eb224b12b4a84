"""YAML as people type it: plain data only, of a bounded size, or a message that names the line."""

import warnings
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, YAMLError
from ruamel.yaml.reader import ReaderError

from calibray.errors import InputError

# Counted with every alias written out, which a few lines can make take for ever.
MAX_VALUES = 20_000
MAX_DEPTH = 30
_TOO_DEEP = f"is nested too deeply: the limit is {MAX_DEPTH} levels"


def parse_yaml(text: bytes | str) -> Any:
    """The one document in a text.

    >>> parse_yaml("rate: &rate 1e-3\\nagain: *rate")
    {'rate': 0.001, 'again': 0.001}
    """
    yaml = YAML(typ="safe", pure=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            if (root := yaml.compose(text)) is None:
                return None
            _check(root)
            return yaml.constructor.construct_document(root)
    except InputError:
        raise
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ReaderError as error:
        raise InputError(
            f"character {error.position + 1} is not plain text; save the file as UTF-8"
        ) from None
    except YAMLError as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", None) or str(error)
        hint = "; use spaces, not tabs" if "'\\t'" in cause else ""
        line = f"line {mark.line + 1}: " if mark else ""
        raise InputError(f"{line}{cause.splitlines()[0].removeprefix('but ')}{hint}") from None
    except (ValueError, TypeError, LookupError, AssertionError, AttributeError, OverflowError) as error:
        # ruamel.yaml lets these out for a value that does not fit its tag, such as 2024-13-01 or `!!bool x`.
        raise InputError(f"holds a value that YAML cannot read ({error}); put text in quotes") from None


def _check(root: Node) -> None:
    waiting, values = [(root, 0)], 1
    while waiting:
        node, depth = waiting.pop()
        if isinstance(node, ScalarNode):
            continue
        children = node.value
        if isinstance(node, MappingNode):
            _refuse_blanks(node)
            children = [child for pair in node.value for child in pair]
        values += len(children)
        if depth >= MAX_DEPTH:
            raise InputError(_TOO_DEEP)
        if values > MAX_VALUES:
            raise InputError(f"holds over {MAX_VALUES:,} values, with its aliases written out")
        waiting += [(child, depth + 1) for child in children]


def _refuse_blanks(mapping: MappingNode) -> None:
    """YAML reads `sum:` as null, which would leave out the model that its writer meant to ask for."""
    for key, value in mapping.value:
        if isinstance(key, ScalarNode) and value.tag == "tag:yaml.org,2002:null" and value.value == "":
            raise InputError(
                f"line {key.start_mark.line + 1}: {key.value} has no value; "
                "give one, or {} for the defaults, or null for none"
            )
