"""Reading a table of scenarios: one per row, with a column for each cost that changes."""

import csv
import re
from collections.abc import Iterator, Sequence
from math import isfinite
from pathlib import Path

import numpy as np

from ..arrays import HUGE, Floats
from ..messages import choices

#: How many lines may stand above the header.
TITLE_LINES = 10


class Scenarios:
    """A CSV file of scenarios. Iterating yields each row's numbers, for the `variables` named.

    The header is the first line that names a variable, split at commas, semicolons or tabs.
    """

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._path, self._names = path, names
        self._exact = {name: index for index, name in enumerate(names)}
        self._loose: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            self._loose.setdefault(_loosely(name), []).append(index)
        self._delimiter, self._header_line, header = self._find_header()
        self._width = len(header)
        # A column without a name is the index that pandas writes, or a spreadsheet's margin.
        self._columns = [(i, cell) for i, cell in enumerate(header) if _loosely(cell)]
        self.variables = [self._variable(cell) for _, cell in self._columns]
        if len(set(self.variables)) < len(self.variables):
            twice = next(v for v in self.variables if self.variables.count(v) > 1)
            raise ValueError(f"{path}: two columns name the variable {names[twice]!r}")

    def _rows(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        with self._path.open(newline="", encoding="utf-8-sig") as file:
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
            try:
                for cells in reader:
                    if any(cell.strip() for cell in cells):
                        yield reader.line_num, cells
            except (UnicodeDecodeError, csv.Error) as error:
                raise ValueError(f"{self._path} is not a CSV file in UTF-8: {error}") from None

    def _find_header(self) -> tuple[str, int, list[str]]:
        found = []
        for delimiter in ",;\t":
            for _, (line, cells) in zip(range(TITLE_LINES), self._rows(delimiter), strict=False):
                known = sum(_loosely(cell) in self._loose for cell in cells)
                found.append((known, -line, len(cells), delimiter == ",", delimiter, cells))
        if not found:
            raise ValueError(f"{self._path} is empty")
        _, line, _, _, delimiter, cells = max(found)
        # With one column nothing needs a separator, so a comma in it is part of a number.
        return (delimiter if len(cells) > 1 else ";"), -line, cells

    def _variable(self, cell: str) -> int:
        matches = (
            [self._exact[cell]] if cell in self._exact else self._loose.get(_loosely(cell), [])
        )
        if len(matches) != 1:
            alike = " or ".join(repr(self._names[index]) for index in matches)
            cause = f"could be {alike}" if matches else "names no variable of the model"
            advice = "" if matches else f": {choices(cell, self._names)}"
            raise ValueError(f"{self._path}: the column {cell!r} {cause}{advice}")
        return matches[0]

    def __iter__(self) -> Iterator[Floats]:
        for line, cells in self._rows(self._delimiter):
            if line <= self._header_line:
                continue
            if any(cell.strip() for cell in cells[self._width :]):
                raise ValueError(f"{self._path}, line {line}: more cells than the header has")
            cells += [""] * (self._width - len(cells))
            yield np.array([self._number(cells[i], line, name) for i, name in self._columns])

    def _number(self, cell: str, line: int, column: str) -> float:
        text = cell.strip()
        place = f"{self._path}, line {line}, column {column!r}"
        if self._delimiter != ";" and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
            raise ValueError(f"{place}: the comma in {text!r} could mark decimals or thousands")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            cause = f"{text!r} is not a number" if text else "the cell is empty"
            raise ValueError(f"{place}: {cause}") from None
        if not isfinite(value) or abs(value) >= HUGE:
            raise ValueError(f"{place}: a cost must be finite, not {text!r}")
        return value


def _loosely(name: str) -> str:
    return "".join(name.split()).casefold()
