"""The text of .mps and .lp files: what other programs write, and what HiGHS would misread."""

import re
from collections.abc import Iterator

#: Punctuation within an LP name passes through HiGHS as private-use characters.
_HIDE = {ord(mark): 0xF000 + ord(mark) for mark in "[]+-*/^<>="}
_SHOW = {hidden: mark for mark, hidden in _HIDE.items()}
_SUBSCRIPT = re.compile(r"\[(?<=[\w\])]\[)[^\s\[\]^*]*\]")
#: Gurobi sets names apart by spaces alone, so in its files "a-b" is one name.
_GUROBI_COMMENT = "\\ LP format - for model browsing"
_GUROBI_NAME = re.compile(r"(?<= )[^\W\d]\S*")

_FLAGS = re.MULTILINE | re.IGNORECASE
_COMMENT = re.compile(r"[ \t]\$[ \t].*")
#: In a file of fixed format, HiGHS would drop Fortran's exponent from 1.5D3.
_FORTRAN = re.compile(r"( [+-]?\d*\.\d*)[dD](?=[+-]?\d+\s)")
_MAY_BE_FORTRAN = re.compile(r"\.\d*+[dD]")  # A search for a leading literal is far quicker.
_SECTION = re.compile(r"^(ROWS|COLUMNS|RHS|RANGES|BOUNDS)[ \t]*\n((?:(?:[ \t*].*)?\n)*+)", _FLAGS)
_NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[ed][+-]?\d+)?|inf(?:inity)?)"
#: Lines of the usual shapes, which are skipped far quicker than they are searched for faults.
_PLAIN_NUMBER = r"[+-]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?+\d++)?+"
_ENTRY = rf"[ \t]++\S++[ \t]++{_PLAIN_NUMBER}"
_PLAIN_LINES = re.compile(
    rf"(?:[ \t]*+(?:\S++{_ENTRY}(?:{_ENTRY})?+|(?:UP|LO|FX)[ \t]++\w++{_ENTRY})[ \t]*+\n)*+"
)
#: A line that should end in a number and does not, or whose middle number has a comma.
_BAD_NUMBER = re.compile(
    rf"^(?![ \t]*(?:\*|$|(?:FR|MI|PL|BV)\s)|.*'MARKER'|.*[ \t]{_NUMBER}[ \t]*$).*"
    r"|^[ \t]+\S.*[ \t][+-]?\d+,\d+[ \t]+\S+[ \t]+\S+[ \t]*$",
    _FLAGS,
)
#: Indented or not, a line that begins with one of these ends its section for HiGHS.
MPS_KEYWORDS = ("NAME", "OBJSENSE", "QSECTION", "CSECTION", "QCMATRIX")
_KEYWORD = re.compile(rf"\n[ \t]++({'|'.join(MPS_KEYWORDS)})[ \t]", _FLAGS)


def legible(text: str, ending: str) -> str:
    """Spell a file so that HiGHS reads what its writer meant. Lines keep their numbers."""
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    if ending == ".mps":
        text = _COMMENT.sub("", text) if "$" in text else text
        return _FORTRAN.sub(r"\1E", text) if _MAY_BE_FORTRAN.search(text) else text
    names = _GUROBI_NAME if _GUROBI_COMMENT in text else _SUBSCRIPT
    return names.sub(lambda name: name[0].translate(_HIDE), text)


def as_written(text: str) -> str:
    """Undo `legible` in a name or a message."""
    return text if text.isascii() else text.translate(_SHOW)


def mps_maximises(text: str) -> bool:
    """HiGHS misses "OBJSENSE MAXIMIZE" on one line, and the comment in which PuLP says it."""
    stated = re.search(r"\n[ \t]*+OBJSENSE\s+(MAX|MIN)", "\n" + text, _FLAGS)
    stated = stated or re.match(r"\*SENSE:(Max)", text)
    return stated is not None and stated[1].upper() == "MAX"


def mps_faults(text: str) -> Iterator[str]:
    """Describe the lines that HiGHS would misread without a word, such as "4,5" for 4."""

    def line(match: re.Match[str]) -> int:
        return text.count("\n", 0, match.start() + 1) + 1

    for section in _SECTION.finditer(text):
        if section[1].upper() == "ROWS":
            chosen = re.search(r"^OBJNAME\s+(\S+)", text[: section.start()], _FLAGS)
            first = re.search(r"^[ \t]+N[ \t]+(\S+)", section[2], _FLAGS)
            if chosen and first and chosen[1] != first[1]:
                yield f"line {line(chosen)}: put the objective {chosen[1]!r} first under ROWS"
            continue
        start, end = section.span(2)
        if bad := _first_bad_number(text, start, end):
            yield f"line {line(bad)}: expected a number in {bad[0].strip()!r}"
        if bad := _KEYWORD.search(text, start - 1, end):
            yield f"line {line(bad)}: {bad[1]!r} would be read as a keyword, so rename it"


def _first_bad_number(text: str, start: int, end: int) -> re.Match[str] | None:
    while (plain := _PLAIN_LINES.match(text, start, end)) and plain.end() < end:
        if bad := _BAD_NUMBER.match(text, plain.end(), end):
            return bad
        start = text.index("\n", plain.end()) + 1
    return None


def mps_has_column(text: str, name: str) -> bool:
    """Whether COLUMNS has this name. HiGHS takes a misspelt one under BOUNDS for a new variable."""
    before_bounds = re.split(r"\nBOUNDS[ \t]*\n", text, maxsplit=1, flags=_FLAGS)[0]
    return bool(re.search(rf"\n[ \t]*+{re.escape(name)}\s", before_bounds))


def mps_lower_bounded(text: str) -> set[str]:
    """Return the words of the lines that state a lower bound, among them the variables' names."""
    return set(" ".join(re.findall(r"^[ \t]*L[OI][ \t](.*)", text, _FLAGS)).split())
