"""Lines of a text table that start with `#`, and what astronomers' files say in them about their columns."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

# Quoted cells are matched too, since a line within one is no comment.
COMMENT_OR_QUOTED = re.compile(
    rb'(?<![^\r\n])( *+#[^\r\n]*+)|(?<![^\r\n\t ,;|])"[^"]*+(?:""[^"]*+)*+(?:"|\Z)'
)
ECSV_SEPARATOR = re.compile(r"""#\s+delimiter:\s*['"]?([,;|])""")
NUMBERED_COLUMN = re.compile(r"#\s+(\d{1,4})\s+([^\W\d]\S*)")


def without_comments(content: bytes, is_comment: Callable[[str], bool] = bool) -> bytes:
    """The same lines, with each comment left blank.

    >>> without_comments(b'a,b\\n# note\\n1,"two\\n# lines"\\n')
    b'a,b\\n \\n1,"two\\n# lines"\\n'
    """
    end = re.compile(rb"[^\r\n]*").match(content, last := content.rfind(b"#") + 1)
    if not last or not end:
        return content
    # A space keeps the line ends on either side from joining into one.
    blanked = COMMENT_OR_QUOTED.sub(
        lambda found: b" " if found[1] and is_comment(found[1].decode()) else found[0], content[: end.end()]
    )
    return blanked + content[end.end() :]


def stated_separator(comments: Sequence[str]) -> str | None:
    """That of an ECSV file, which is a space unless it names another."""
    if not (comments and comments[0].startswith("# %ECSV")):
        return None
    return next((found[1] for found in map(ECSV_SEPARATOR.match, comments) if found), " ")


def numbered_names(comments: Sequence[str], width: int) -> list[str] | None:
    """The columns of a catalogue that gives each a line, as SExtractor does. A vector takes several.

    >>> numbered_names(["# 1 NUMBER Running number", "# 2 FLUX [count]", "# 4 MAG"], 4)
    ['NUMBER', 'FLUX', 'FLUX_1', 'MAG']
    """
    columns = [found for found in map(NUMBERED_COLUMN.match, comments) if found]
    starts = [*(int(found[1]) for found in columns), width + 1]
    if len(columns) < 2 or starts[0] != 1 or starts != sorted(set(starts)):
        return None
    return [
        f"{found[2]}_{index}" if index else found[2]
        for found, (start, stop) in zip(columns, pairwise(starts), strict=True)
        for index in range(stop - start)
    ]
