"""Fixed-format MPS, where a name may hold spaces or be left blank.

HiGHS has a reader for it, which drops bounds and much else without a word. So such a file is
spelt in free format.
"""

import re
from collections.abc import Sequence

from .hiding import hidden

_NAME = r"[^\t\n]{8}"
_LAST_NAME = r"[^\t\n]{1,8}+"
_NUMBER = r"[-+.\d]\S*+"
_ENTRIES = (
    rf"    {_NAME}  (?! {{8}}){_NAME}"
    rf" +{_NUMBER}(?: +(?<=^.{{39}}){_NAME} +{_NUMBER})?"
)
#: Each section's lines, with names in columns 5 to 12, 15 to 22 and 40 to 47.
_LINES = {
    "ROWS": rf" (?:\w | \w) {_LAST_NAME}",
    "COLUMNS": rf"{_ENTRIES}|    {_NAME} +'MARKER' +\S+",
    "RHS": _ENTRIES,
    "RANGES": _ENTRIES,
    "QUADOBJ": _ENTRIES,
    "QMATRIX": _ENTRIES,
    "QSECTION": _ENTRIES,
    "BOUNDS": rf" \w\w {_NAME}  (?:{_NAME} +\S+|{_LAST_NAME})",
}
_ALIGNED = {
    heading: re.compile(rf"(?:(?:\*.*|{line}|)[ \t]*+\n)*+", re.MULTILINE)
    for heading, line in _LINES.items()
}
#: Every name comes first in some line.
_FIRST_NAME = re.compile(r"\n (?=.*\S).. (.{0,8})")


def needs_columns(sections: Sequence[tuple[str, str]]) -> bool:
    """Whether these sections keep to the columns, and cannot be read without them."""
    return all(_ALIGNED[name].fullmatch(body) for name, body in sections) and any(
        len(name.split()) != 1
        for _, body in sections
        for name in set(_FIRST_NAME.findall("\n" + body))
    )


def as_free(body: str) -> str:
    """Spell a section's lines in free format. A blank first name repeats the one above."""
    lines, first = body.split("\n"), "_"
    for number, line in enumerate(lines):
        if line.strip() and line[0] != "*":
            if "'MARKER'" in line:
                lines[number] = f" MARKER {line[12:]}"
                continue
            first = _name(line[4:12]) or first
            rest = line[22:]
            if len(rest.split()) > 1:
                rest = f"{line[22:39]} {_name(line[39:47])} {line[47:]}"
            lines[number] = f"{line[:4]}{first} {_name(line[14:22])} {rest}"
    return "\n".join(lines)


def _name(field: str) -> str:
    return hidden(field.strip())
