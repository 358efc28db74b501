"""Writing a file that other solvers read as we do, with every digit and every column in place."""

import gzip
import re
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import secateur as sc
from secateur.archive import replacing
from secateur.arrays import HUGE
from secateur.loading import file_format

from .mps import KEYWORDS

#: Solvers disagree on how a file states a constant, but all know a fixed variable.
CONSTANT_NOTE = "The variable {} stands for the constant of the objective"
#: What a reader would take for a keyword, a comment or the start of a number.
_RESERVED = {
    ".mps": re.compile(rf"[$*']|({'|'.join(KEYWORDS)}|)$", re.IGNORECASE),
    ".lp": re.compile(
        r"[\d.(),]|inf|nan|(min|max)(imi[sz]e|imum)?$|(s\.?t\.?|subject|such|bounds?|free|end)$"
        r"|(gen|generals?|int|integers?|bin|binary|binaries|semis?|sos|lazy|user|pwlobj|)$",
        re.IGNORECASE,
    ),
}
_TERMS_PER_LINE = 4


def dialect(path: Path) -> str:
    """Return ".lp" or ".mps": a .qps file is an .mps file."""
    return ".lp" if file_format(path) == ".lp" else ".mps"


def write(problem: sc.LinearProblem | sc.QuadraticProblem, path: Path) -> None:
    """Write a problem with its own numbers. The file appears only when it is whole."""
    ending = dialect(path)
    lines = (_mps if ending == ".mps" else _lp)(_Model(problem, ending))
    text = "\n".join([*lines, ""]).encode()
    with replacing(path) as draft:
        draft.write_bytes(gzip.compress(text) if path.suffix.lower() == ".gz" else text)


class _Names:
    """Hands out names that the format can hold, none twice. Those that it can hold are kept."""

    def __init__(self, wanted: Sequence[str], ending: str) -> None:
        safe = [_spelt(str(name), ending) for name in wanted]
        self._taken = {name for name, own in zip(safe, wanted, strict=True) if name == own}
        self._counts: dict[str, int] = {}
        unclaimed = self._taken.copy()
        self.given = []
        for name, own in zip(safe, wanted, strict=True):
            keeps = name == own and name in unclaimed
            self.given.append(name if keeps else self.new(name))
            if keeps:
                unclaimed.remove(name)

    def new(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name


def _spelt(name: str, ending: str) -> str:
    if ending == ".mps":
        name = re.sub(r"[^!-~]", "_", name)
    else:
        name = re.sub(r"[^A-Za-z0-9_(),.]", "_", name.replace("[", "(").replace("]", ")"))
    return ("_" + name if _RESERVED[ending].match(name) else name)[:240]


class _Model:
    """A problem as lists, with names for the file and its constant as one more column."""

    def __init__(self, problem: sc.LinearProblem | sc.QuadraticProblem, ending: str) -> None:
        data, self.sense = problem.defaults, problem.sense
        self.row_names = _Names(problem.row_names, ending)
        self.names = _Names(problem.names, ending)
        self.objective = self.row_names.new("obj")
        self.columns, self.rows = self.names.given, self.row_names.given
        self.cost, self.integer = data.cost.tolist(), problem.integer.tolist()
        self.bounds = _limits(data.lower, data.upper)
        self.sides = _limits(data.row_lower, data.row_upper)
        self.notes = []
        if data.offset or not problem.size:
            self.columns.append(self.names.new("Constant"))
            self.cost.append(float(data.offset))
            self.integer.append(False)
            self.bounds.append([1.0, 1.0])
            self.notes.append(CONSTANT_NOTE.format(self.columns[-1]))
        self.A = sparse.csr_array(problem.A, copy=True)
        self.A.resize(len(self.rows), len(self.columns))
        #: The upper triangle of Q, as (name, name, value).
        self.squares = []
        if isinstance(problem, sc.QuadraticProblem):
            for row, entries in enumerate(_entries(sparse.triu(problem.Q, format="csr"))):
                self.squares += [(self.columns[row], self.columns[at], v) for at, v in entries]

    def split_rows(self, ranges: bool) -> list[tuple[int, str, float, float]]:
        """List (row, name, lower, upper), making two of a row that the format cannot hold."""
        rows = []
        for row, (name, (lower, upper)) in enumerate(zip(self.rows, self.sides, strict=True)):
            if lower > upper or (not ranges and -inf < lower < upper < inf):
                rows.append((row, self.row_names.new(name + "lo"), lower, inf))
                rows.append((row, self.row_names.new(name + "up"), -inf, upper))
            else:
                rows.append((row, name, lower, upper))
        return rows


def _limits(lower: Any, upper: Any) -> list[list[float]]:
    pairs = np.c_[np.where(lower <= -HUGE, -inf, lower), np.where(upper >= HUGE, inf, upper)]
    return pairs.tolist()


def _number(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


def _entries(matrix: Any) -> Iterator[list[tuple[int, float]]]:
    """Yield the (index, value) pairs of each row of a CSR matrix, or column of a CSC one."""
    for start, end in zip(matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist(), strict=True):
        indices, values = matrix.indices[start:end].tolist(), matrix.data[start:end].tolist()
        yield list(zip(indices, values, strict=True))


def _lp(model: _Model) -> Iterator[str]:
    def total(entries: Any) -> str:
        terms = [
            f" {'-' if value < 0 else '+'} {_number(abs(value))} {model.columns[column]}"
            for column, value in entries
        ]
        starts = range(0, len(terms), _TERMS_PER_LINE)
        return "\n ".join("".join(terms[start : start + _TERMS_PER_LINE]) for start in starts)

    yield from (f"\\ {note}" for note in model.notes)
    yield "Maximize" if model.sense == "max" else "Minimize"
    yield f" {model.objective}:{total(enumerate(model.cost))}"  # Zeros too: this sets the order.
    if model.squares:
        yield " + ["
        for first, second, value in model.squares:
            size, term = (
                (value, f"{first} ^2") if first == second else (2 * value, f"{first} * {second}")
            )
            yield f"  {'-' if size < 0 else '+'} {_number(abs(size))} {term}"
        yield " ] / 2"
    yield "Subject To"
    totals = [total(entries or [(0, 0.0)]) for entries in _entries(model.A)]
    for row, name, lower, upper in model.split_rows(ranges=False):
        if lower > -inf:
            yield f" {name}:{totals[row]} {'=' if lower == upper else '>='} {_number(lower)}"
        elif upper < inf:
            yield f" {name}:{totals[row]} <= {_number(upper)}"
    yield "Bounds"
    for name, (lower, upper) in zip(model.columns, model.bounds, strict=True):
        if lower == upper:
            yield f" {name} = {_number(lower)}"
        elif (lower, upper) != (0, inf):
            yield f" {_number(lower)} <= {name} <= {'+inf' if upper == inf else _number(upper)}"
    if any(model.integer):
        yield "Generals"
        yield from (f" {n}" for n, whole in zip(model.columns, model.integer, strict=True) if whole)
    yield "End"


def _mps(model: _Model) -> Iterator[str]:
    def line(kind: str, first: str, second: str, value: float | None = None) -> str:
        number = "" if value is None else _number(value)
        return f" {kind:2} {first:8}  {second:8}  {number}".rstrip()

    rows = model.split_rows(ranges=True)
    # Readers tell a set's name from a row's or a variable's by looking it up.
    rhs, ranges = model.row_names.new("RHS"), model.row_names.new("RNG")
    bounds = model.names.new("BND")
    sides, widths = [], []
    yield from (f"* {note}" for note in model.notes)
    yield "NAME          model"
    if model.sense == "max":
        yield "OBJSENSE\n    MAX"
    yield "ROWS"
    yield line("N", model.objective, "")
    for _, name, lower, upper in rows:
        if (lower, upper) == (-inf, inf):
            yield line("N", name, "")
            continue
        side = min(lower, upper, key=abs)  # The other is found by a sum, which rounds.
        yield line("E" if lower == upper else "G" if side == lower else "L", name, "")
        if side:
            sides.append(line("", rhs, name, side))
        if 0 < upper - lower < inf:
            widths.append(line("", ranges, name, upper - lower))

    yield "COLUMNS"
    matrix = model.A[np.array([row[0] for row in rows], dtype=np.int64)].tocsc()
    marker, whole = f"    {model.names.new('MARKER'):8}  'MARKER'{'':17}", False
    for column, entries in enumerate(_entries(matrix)):
        name = model.columns[column]
        if whole != (whole := model.integer[column]):
            yield marker + ("'INTORG'" if whole else "'INTEND'")
        if model.cost[column] or not entries:
            yield line("", name, model.objective, model.cost[column])
        yield from (line("", name, rows[row][1], value) for row, value in entries)
    if whole:
        yield marker + "'INTEND'"

    yield from ("RHS", *sides)
    if widths:
        yield from ("RANGES", *widths)
    yield "BOUNDS"
    for name, (lower, upper), whole in zip(model.columns, model.bounds, model.integer, strict=True):
        if lower == upper:
            yield line("FX", bounds, name, lower)
            continue
        if lower == -inf:
            yield line("FR" if upper == inf else "MI", bounds, name)
        elif lower or upper < 0:
            yield line("LO", bounds, name, lower)
        if upper < inf:
            yield line("UP", bounds, name, upper)
        elif whole and lower > -inf:  # Or some would take it for a binary.
            yield line("PL", bounds, name)
    if model.squares:
        yield from ("QUADOBJ", *(line("", *entry) for entry in model.squares))
    yield "ENDATA"
