"""Find the separator and the header of a text table, among titles and comments."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile
from typing import Any

from calibray.storage.comments import numbered_names, stated_separator, without_comments

# A comma comes last because it is also a decimal mark.
SEPARATORS = "\t;|,"
SPACES = " "
SAMPLE_LINES = 60
MAX_COMMENTS = 100_000
MAX_LINE = 500_000
# What a spreadsheet writes in place of a number, such as #N/A or #DIV/0!.
FORMULA_ERROR = r"#(N/[AV]|[A-Z/0]+[!?])"


@dataclass(frozen=True)
class Dialect:
    """How a text is split into cells, and on which line (from 1) its header ends."""

    separator: str
    header_line: int
    names: list[str]
    is_ragged: bool = False
    has_numbers: bool = False

    def is_comment(self, line: str) -> bool:
        """Whether a line below the header that starts with `#` is no row, as `#12,1.5` or `#N/A,3` may be."""
        if not line.strip()[1:2].strip("# "):
            return True
        [cells] = _split([line], self.separator)
        is_data = any(_is_number(cell) or re.fullmatch(FORMULA_ERROR, cell.strip()) for cell in cells)
        return len(cells) != len(self.names) or (self.has_numbers and not is_data)


@dataclass(frozen=True)
class Opening:
    """The first lines of a text.

    Attributes:
        lines: with the comments left blank.
        comments: by line, from 1.
        expected: the `plain_name` of columns that the reader looks for, which tell a header from a remark.
    """

    lines: list[str]
    comments: dict[int, str]
    expected: Collection[str]

    @staticmethod
    def of(content: bytes, expected: Iterable[str]) -> "Opening":
        text, given, uncommented = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig"), [], 0
        for line in islice(iter(lambda: text.readline(MAX_LINE + 1), ""), MAX_COMMENTS):
            if len(line) > MAX_LINE:
                raise csv.Error(f"a line has over {MAX_LINE:,} characters")
            given.append(line)
            if (uncommented := uncommented + (line.lstrip()[:1] != "#")) == SAMPLE_LINES:
                break
        lines = list(io.StringIO(without_comments("".join(given).encode()).decode()))
        pairs = enumerate(zip(given, lines, strict=True), start=1)
        comments = {number: line.strip() for number, (line, kept) in pairs if line != kept}
        return Opening(lines, comments, set(map(plain_name, expected)))

    def dialect(self) -> Dialect:
        """Of the separators that the sniffer finds consistent, take the one whose header comes first."""
        if stated := stated_separator(list(self.comments.values())):
            return self._header(stated)
        filled = [line for line in self.lines if line.strip()]
        # The later lines are past any title. Quotation marks mislead the sniffer, and are left to the parser.
        sample = "".join(filled[len(filled) // 2 :]).replace('"', "").replace("'", "")
        found = []
        for separator in SEPARATORS:
            with suppress(csv.Error):
                found.append(self._header(csv.Sniffer().sniff(sample, separator).delimiter))
        # Separators within quoted cells, or ragged rows, vary the count from line to line.
        found = found or [self._header(separator) for separator in SEPARATORS]
        best = min(found, key=lambda each: (len(each.names) < 2, each.is_ragged, each.header_line))
        return self._header(SPACES) if len(best.names) < 2 and filled and _is_in_columns(filled[-1]) else best

    def _header(self, separator: str) -> Dialect:
        """The first of the fullest rows that hold no number and are as wide as the table, or a comment."""
        reader = _split(self.lines, separator)
        numbered = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        rows = {line: row for line, row in numbered if any(row)}
        if not rows:
            return Dialect(separator, 1, [])
        width = Counter(len(row) for row in reversed(rows.values())).most_common(1)[0][0]
        wordy = [line for line, row in rows.items() if not any(map(_is_number, row))]
        candidates = [line for line in wordy if len(rows[line]) == width] or wordy or list(rows)[:1]
        following = dict(pairwise(rows))
        parted = {
            line
            for line, below in following.items()
            if not all(between in self.comments for between in range(line + 1, below))
        }
        if any(
            line in following and line not in parted and following[line] not in wordy for line in candidates
        ):
            # One stands right above numbers, so any that a blank line parts from more words is a title.
            candidates = [line for line in candidates if not (line in parted and following[line] in wordy)]
        # pandas leaves the first cell of a header empty, above its index.
        line = max(candidates, key=lambda line: sum(map(bool, rows[line][1:])))
        names = rows[line]
        first = next((line for line, row in rows.items() if line not in wordy and len(row) == width), None)
        is_header = line in wordy and len(names) == width and line < (first or line + 1)
        if comment := self._commented(separator, width, first or line):
            is_likelier = len(comment[1]) == width and self._known(comment[1]) and not self._known(names)
            if is_likelier or not is_header:
                line, names = comment
        # A catalogue may rule off its header, and a row of units with it.
        for below in takewhile(wordy.__contains__, (line + 1, line + 2)):
            if re.fullmatch("-{3,}", "".join(rows[below])):
                line = below
        return Dialect(separator, line, names, len(names) != width, first is not None)

    def _commented(self, separator: str, width: int, first_row: int) -> tuple[int, list[str]] | None:
        """The comment above the rows that names their columns, if any does: the last of the likeliest."""
        above = {line: text for line, text in self.comments.items() if line < first_row}
        if names := numbered_names(list(above.values()), width):
            return max(above), names
        candidates = {}
        for line, text in reversed(above.items()):
            [row] = _split([text.lstrip("# ") if separator == SPACES else text], separator)
            cells = [cell.strip() for cell in row]
            if not any(map(_is_number, cells)) and (len(cells) == width or self._known(cells) > 1):
                candidates[line] = cells
        return max(
            candidates.items(), key=lambda each: (len(each[1]) == width, self._known(each[1])), default=None
        )

    def _known(self, names: list[str]) -> int:
        return len(set(map(plain_name, names)).intersection(self.expected))


def plain_name(name: str) -> str:
    """A column's name, whatever its letter case, with underscores for spaces and without a `#` before it."""
    return name.strip("# ").casefold().replace(" ", "_")


def _split(lines: Iterable[str], separator: str) -> Any:
    if separator == SPACES:
        lines = (" ".join(line.split()) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _is_in_columns(line: str) -> bool:
    """Whether spaces separate numbers, as in what `numpy.savetxt` and Fortran write."""
    [words] = _split([line], SPACES)
    return len(words) > 1 and any(_is_number(word) and not word.endswith(",") for word in words)


def _is_number(cell: str) -> bool:
    return cell.lstrip("+-")[:1].isdigit() and not cell.strip("+-.,eE0123456789")
