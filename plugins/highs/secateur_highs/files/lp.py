"""The text of .lp files: what other programs write, and what HiGHS would misread."""

import re
from typing import Any

from .curvature import refuse_row
from .hiding import as_written, hidden

_FLAGS = re.MULTILINE | re.IGNORECASE
_SUBSCRIPT = re.compile(r"\[(?<=[\w\])]\[)[^\s\[\]^*]*\]")
#: Gurobi sets names apart by spaces alone, so in its files "a-b" is one name.
_GUROBI_COMMENT = "\\ LP format - for model browsing"
_GUROBI_NAME = re.compile(r"(?<= )[^\W\d]\S*")
#: These headings only tell a search when to look at the rows below. Gurobi may add a level.
_LAZY = re.compile(
    r"\n[ \t]*+(?:lazy[ \t]+constraints|user[ \t]+cuts)(?:[ \t]+\d(?=[ \t]*(?:\\|$))|(?![^\s\\]))",
    _FLAGS,
)
_BINARIES = re.compile(
    r"\n[ \t]*+bin(?:ary|aries)?\s(?![ \t]*[-+:<=>]|free\s)(.*?)"
    r"(?=(?<!\S)(?:gen|generals?|integers?|bounds?|semis?|semi-continuous|sos|end)(?!\S)|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_ROWS = re.compile(r"(?<!\S)(?:subject\s+to|such\s+that|st|s\.t\.)(?![^\s:])", _FLAGS)
_GLPK_CONSTANT = re.compile(r"\\\* constant term = (\S+) \*\\")


class LpText:
    """An .lp file, spelt as `legible` so that HiGHS reads what its writer meant."""

    def __init__(self, text: str) -> None:
        names = _GUROBI_NAME if _GUROBI_COMMENT in text else _SUBSCRIPT
        self.legible = names.sub(lambda name: hidden(name[0]), _LAZY.sub("\n", text))
        if "[" in self.legible:
            _refuse_quadratic_rows(re.sub(r"\\.*", "", self.legible))

    def correct(self, model: dict[str, Any]) -> None:
        """Add what HiGHS missed to these arguments of `QuadraticProblem`."""
        if constant := _GLPK_CONSTANT.search(self.legible):
            model["offset"] += float(constant[1])
        listed = " ".join(_BINARIES.findall(re.sub(r"\\.*", "", self.legible)))
        binaries = set(as_written(listed).split())
        for column, name in enumerate(model["names"]):
            if model["integer"][column] and name in binaries:  # HiGHS lets Bounds widen these.
                model["lower"][column] = max(model["lower"][column], 0.0)
                model["upper"][column] = min(model["upper"][column], 1.0)


def _refuse_quadratic_rows(text: str) -> None:
    before, bracket, _ = "".join(_ROWS.split(text, 1)[1:]).partition("[")
    if bracket:
        head, colon, terms = before.rpartition(":")
        named = colon and head.strip() and not re.search("[<=>]", terms)
        raise refuse_row(head.rsplit(None, 1)[-1] if named else None)
