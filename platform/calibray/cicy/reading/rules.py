"""Three-folds as a Mathematica list of rules, as in Oxford's ``cicylist.m``:

    {{Num -> 7890, NumPs -> 1, NumPol -> 1, Eta -> -200, H11 -> 1, H21 -> 101, Conf -> {{5}}, …}, …}

An entry may also be an association, `<|…|>`. It needs only `Conf`. Rules that ``cicylist.txt`` has no field
for, such as `Symmetries`, may hold any expression, and are passed over.
"""

import re
import reprlib
from collections.abc import Iterator
from typing import TextIO

from calibray.cicy.reading.oxford import Record, check_shape, parse_integer, parse_list
from calibray.errors import InputError

RULES_START = re.compile(r'[{|,]\s*+"?(Num|Conf)"?\s*+->', re.IGNORECASE)
COMMENT = re.compile(r"\(\*.*?(?:\*\)|\Z)", re.DOTALL)
TOKEN = re.compile(
    r'(?<!\w)"?(?P<name>[A-Za-z]\w*+)"?\s*+->|"[^"]*+"|(?P<opening>[{\[(]|<\|)|(?P<closing>[}\])]|\|>)'
)
NUMBERS = {"num": "id", "h11": "h11", "h21": "h21", "eta": "euler"}


def rule_records(text: TextIO) -> Iterator[Record]:
    # Mathematica breaks a long word with a backslash.
    for number, rules in enumerate(_entries(COMMENT.sub("", text.read().replace("\\\n", ""))), start=1):
        try:
            yield _record(rules)
        except InputError as error:
            raise InputError(f"entry {number}: {error}") from None


def _entries(text: str) -> Iterator[dict[str, str]]:
    """Each entry's values as text, by their names in lower case. Entries lie as deep as the first rule."""
    rules: dict[str, str] = {}
    depth = entry_depth = start = count = 0
    name = None
    for token in TOKEN.finditer(text):
        entry_depth = entry_depth or (depth if token["name"] else 0)
        if entry_depth and depth == entry_depth and (token["name"] or token["closing"]):
            if name is not None:
                rules[name] = text[start : token.start()].strip().removesuffix(",")
            name, start = token["name"] and token["name"].lower(), token.end()
            if name in rules:
                raise InputError(f"entry {count + 1}: has two rules for {token['name']}")
            if token["closing"]:
                yield rules
                rules, count = {}, count + 1
        elif token["name"] and depth < entry_depth:
            raise InputError(f"entry {count}: is followed by {reprlib.repr(token[0])}, outside any entry")
        depth += bool(token["opening"]) - bool(token["closing"])
    if depth:
        raise InputError(f"entry {count + 1}: the list is cut short, or its braces do not balance")


def _record(rules: dict[str, str]) -> Record:
    if "conf" not in rules:
        raise InputError("has no rule for Conf")
    record: Record = {"matrix": parse_list(rules["conf"], "Conf")}
    if {"numps", "numpol"} <= rules.keys():
        sizes = parse_integer(rules["numps"], "NumPs"), parse_integer(rules["numpol"], "NumPol")
        check_shape(record["matrix"], *sizes)
    # A word, such as Null, stands for a number that is not known.
    known = {name: value for name, value in rules.items() if not re.fullmatch(r'"?[A-Za-z]+"?\s*', value)}
    record |= {
        ours: parse_integer(known[name], name.title()) for name, ours in NUMBERS.items() if name in known
    }
    return record | {name: parse_list(known[name], name.title()) for name in ("c2", "redun") if name in known}
