"""The text of .mps files: what other programs write, and what HiGHS would misread."""

import re
from collections.abc import Iterator
from typing import Any

from . import fixed
from .bounds import set_bounds
from .curvature import SECTIONS, curvature, refuse_row
from .hiding import as_written, hidden

_FLAGS = re.MULTILINE | re.IGNORECASE
#: Indented or not, a line that begins with one of these ends its section for HiGHS.
KEYWORDS = ("NAME", "OBJSENSE", "QSECTION", "CSECTION", "QCMATRIX")
_KEYWORD = re.compile(rf"\n[ \t]++({'|'.join(KEYWORDS)})[ \t]", _FLAGS)
_SECTIONS = ("ROWS", "COLUMNS", "RHS", "RANGES", "BOUNDS", *SECTIONS)
_HEADING = re.compile(
    rf"\n(?:[ \t]*+({'|'.join(_SECTIONS)}|ENDATA|SOS|SETS|INDICATORS)[ \t]*+$"
    rf"|({'|'.join(KEYWORDS)}|OBJNAME)(?!\S).*)",
    _FLAGS,
)
#: These headings only tell a search when to look at the rows below. Gurobi may add a level.
_LAZY = re.compile(r"\n[ \t]*+(?:LAZYCONS|USERCUTS)(?:[ \t]+\d)?[ \t]*$", _FLAGS)
_QUADRATIC_HEADING = re.compile(
    rf"^(?:[ \t]*(?=\w+[ \t]*$))?({'|'.join(SECTIONS)}|QCMATRIX)(?!\S)(.*)", _FLAGS
)
_COMMENT = re.compile(r"[ \t]\$[ \t].*")
_GLPK_HEADER = re.compile(r"\* Non-zeros:\s+\d+\s+\* Format:\s+(Free|Fixed) MPS")

_BAD_ROW = re.compile(r"\n(?![ \t]*+(?:\*|$|[NLGE][ \t]++\S++[ \t]*+$)).*", re.MULTILINE)
_FREE_ROW = re.compile(r"\n[ \t]*+N[ \t]++(\S+)")
_NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[ed][+-]?\d+)?|inf(?:inity)?)"
#: Lines of the usual shapes, which are skipped far quicker than they are searched for faults.
_ENTRY = r"[ \t]++\S++[ \t]++[+-]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?+\d++)?+"
_PLAIN_LINES = re.compile(rf"(?:[ \t]*+\S++{_ENTRY}(?:{_ENTRY})?+[ \t]*+\n)*+")
#: A line with nothing wrong: one or two entries, a marker or a comment.
_GOOD_LINE = re.compile(
    rf"[ \t]*(?:\*.*|.*'MARKER'.*|(?:\S+[ \t]+)?\S+[ \t]+{_NUMBER}(?:[ \t]+\S+[ \t]+{_NUMBER})?|)"
    r"[ \t]*",
    re.IGNORECASE,
)


class MpsText:
    """An .mps file, spelt as `legible` so that HiGHS reads what its writer meant.

    Raises a ValueError for a line that HiGHS would misread without a word, such as "4,5" for 4.
    """

    def __init__(self, text: str) -> None:
        text = _LAZY.sub("\n", "\n" + (_COMMENT.sub("", text) if "$" in text else text) + "\n")
        parts = list(_parts(text))
        self._head = parts[0][1]
        self._text = text
        self._bounds: list[tuple[int, str]] = []
        self._free_rows: list[str] = []
        self._curvature: list[tuple[str, list[tuple[int, str]]]] = []
        is_fixed = fixed.needs_columns([part for part in parts if part[0] in _SECTIONS])
        legible, line = [], 0
        for heading, body in parts:
            if heading in _SECTIONS:
                body = self._section(heading, fixed.as_free(body) if is_fixed else body, line)
            else:
                body = _QUADRATIC_HEADING.sub(self._drop_heading, body)
            legible.append(body)
            line += body.count("\n")
        self.legible = "".join(legible)[1:]

    def _drop_heading(self, heading: re.Match[str]) -> str:
        row = hidden(heading[2].strip())
        if heading[1].upper() == "QCMATRIX" or (
            row and [row] != [*map(hidden, self._free_rows[:1])]
        ):
            raise refuse_row(row or None)
        return ""

    def _section(self, heading: str, body: str, line: int) -> str:
        """Check a section that starts at this line, and return what HiGHS is to see of it."""
        if heading == "BOUNDS":
            self._bounds += enumerate(body.split("\n"), line)
            return "\n" * body.count("\n")
        if heading in SECTIONS:
            self._curvature.append((heading, list(enumerate(body.split("\n"), line))))
            return "\n" * body.count("\n")
        if heading == "ROWS":
            self._free_rows += _FREE_ROW.findall("\n" + body)
        for start, fault in self._row_faults(body) if heading == "ROWS" else _entry_faults(body):
            line += body.count("\n", 0, start)
            raise ValueError(f"line {line}: {as_written(fault)}")
        if heading in ("RHS", "RANGES"):
            return "\n".join(map(self._sides, body.split("\n")))
        return body

    def _row_faults(self, body: str) -> Iterator[tuple[int, str]]:
        if bad := _BAD_ROW.search("\n" + body):
            yield bad.start(), f"expected N, L, G or E and a row's name, not {bad[0].strip()!r}"
        chosen = re.search(r"^OBJNAME\s+(.*\S)", self._head, _FLAGS)
        if chosen and self._free_rows and chosen[1] != as_written(self._free_rows[0]):
            yield 0, f"put the objective {chosen[1]!r} first under ROWS"

    def _sides(self, line: str) -> str:
        """Give a line of sides a set's name that no row has. Only the objective has a constant."""
        if not (words := line.split()) or line[0] == "*":
            return ""
        entries = words[len(words) % 2 :]
        if len(self._free_rows) > 1:
            pairs = zip(entries[::2], entries[1::2], strict=True)
            entries = [" ".join(pair) for pair in pairs if pair[0] not in self._free_rows[1:]]
        return " ".join(["", hidden(" "), *entries]) if entries else ""

    def correct(self, model: dict[str, Any]) -> None:
        """Add what HiGHS missed to these arguments of `QuadraticProblem`."""
        set_bounds(model, self._bounds)
        if len(self._curvature) > 1:
            raise ValueError("it states the quadratic part of the objective twice")
        for heading, lines in self._curvature:
            model["Q"] = curvature(heading, lines, model["names"])
        # HiGHS misses "OBJSENSE MAXIMIZE" on one line, and the comment in which PuLP says it.
        stated = re.search(r"\n[ \t]*+OBJSENSE\s+(MAX|MIN)", self._text, _FLAGS)
        if stated := stated or re.search(r"\n\*SENSE:(Max)", self._head):
            model["sense"] = stated[1].lower()
        if _GLPK_HEADER.search(self._head):  # All others write the constant negated.
            model["offset"] = 0.0 - model["offset"]


def _parts(text: str) -> Iterator[tuple[str, str]]:
    """Cut the text into the bodies of `_SECTIONS`, under their headings, and the rest under ""."""
    heading, start = "", 0
    for found in _HEADING.finditer(text):
        if heading:
            yield heading, text[start : found.start() + 1]
            heading, start = "", found.start() + 1
        name = (found[1] or found[2]).upper()
        if name in _SECTIONS:
            yield "", text[start : found.end() + 1]
            heading, start = name, found.end() + 1
        elif name == "ENDATA":
            break
    yield heading, text[start:]


def _entry_faults(body: str) -> Iterator[tuple[int, str]]:
    start = 0
    while (plain := _PLAIN_LINES.match(body, start)) and plain.end() < len(body):
        start = body.index("\n", plain.end()) + 1
        if not _GOOD_LINE.fullmatch(line := body[plain.end() : start - 1]):
            yield plain.end(), f"expected a number after each row's name in {line.strip()!r}"
    if bad := _KEYWORD.search("\n" + body):
        yield bad.start(), f"{bad[1]!r} would be read as a keyword, so rename it"
