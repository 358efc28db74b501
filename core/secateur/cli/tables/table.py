"""A table of numbers: what its columns are, and its rows, checked."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import HUGE, Floats
from ...forecasts.columns import Column, key
from ...forecasts.dates import order_shown
from ...messages import choices
from .cells import CHUNK_CELLS, Block, Chunk, Layout, Row, in_lists, is_blank, text_of
from .header import find_header
from .names import Names, squeezed
from .numbers import decimal_mark, number

#: Columns that name the rows, unless the caller has a use for the name.
ID_COLUMNS = ("id", "scenario", "scenario_id", "name")
#: A table is read only once if its numbers and ids fit in this many bytes.
KEPT_BYTES = 2**26
#: How many cells are first searched for the decimal mark.
FIRST_CELLS = 1000

_TOTALS = {"total", "totals", "total:", "grand total", "sum"}
_PANDAS_INDEX = re.compile(r"|unnamed:?\d+|indexlevel\d+|index")


class Table:
    """A table with a header, read in chunks so that its memory stays bounded.

    Args:
        path: A Parquet or Excel file, by its ending; else a CSV file, perhaps gzipped.
        names: The column names that mean something.
        others: What to do with further columns: "refuse", "skip", or "read" under their names.
        infinite: Whether a cell may be infinite.
        id: The column that names the rows, if not one of `ID_COLUMNS`.
        sheet: The sheet to read, if not the only one with such a header.
        decimal: The decimal mark, if not the one that the numbers show.
        dates: The order of day and month, if not the one that the dates show.

    Attributes:
        columns: The columns of numbers in the file's order, spelt as in `names`.
        id_column: The heading of the column that names the rows, or None.
    """

    def __init__(
        self,
        path: Path,
        names: Names,
        *,
        others: str = "refuse",
        infinite: bool = False,
        id: str | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        dates: str | None = None,
    ) -> None:
        self.path = path
        self._infinite, self._decimal, self._dates = infinite, decimal, dates
        self._names = names
        self._id, self._ids = id, Names.of(ID_COLUMNS if id is None else [id])
        self._reading, self._header_row, self._header, self._usual_mark = find_header(
            path, names, self._ids, sheet
        )
        self.columns: list[str] = []
        self.id_column: str | None = None
        self._layout = self._read_header(others)
        self._kept: list[Chunk] | None = None
        self._features: dict[int, Column] = {}

    def _read_header(self, others: str) -> Layout:
        numbers, id, unnamed = [], None, []
        for position, heading in enumerate(self._header):
            matches = self._names.matches(heading)
            if (self._id is not None or not matches) and self._ids.matches(heading):
                if self.id_column is not None:
                    raise ValueError(
                        f"{self.path}: both {self.id_column!r} and {heading!r} could name the "
                        "rows: keep one"
                    )
                self.id_column, id = heading, position
            elif not heading and self.columns:
                unnamed.append(position)
            elif not matches and (others == "skip" or _PANDAS_INDEX.fullmatch(squeezed(heading))):
                continue
            elif len(matches) == 1 or (others == "read" and not matches):
                self.columns.append(matches[0] if matches else heading)
                numbers.append(position)
            else:
                cause = f"is unknown: {choices(heading, self._names.everything())}"
                if matches:
                    cause = f"could be {' or '.join(map(repr, matches))}"
                elif "did you mean" not in cause:
                    cause += self._id_hint(position)
                place = f"{self.path}, row {self._header_row}" if self._header_row else self.path
                raise ValueError(f"{place}: the column {heading!r} {cause}")
        if self._id is not None and self.id_column is None:
            raise ValueError(f"{self.path} has no column {self._id!r}")
        if not self.columns:
            raise ValueError(f"{self.path} has no column of numbers")
        name, count = Counter(self.columns).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{self.path}: {count} columns name {name!r}")
        return Layout(self._header_row, len(self._header), numbers, id, unnamed)

    def _id_hint(self, position: int) -> str:
        """A first column that means nothing to the model is often a date or a label."""
        is_likely = position == 0 and self._id is None and not self._names.matches(self._header[0])
        return "; if that column names the rows, say so with --id" if is_likely else ""

    def place(self, row: int, column: int) -> str:
        """Name a cell for a message, from an entry of `Chunk.rows` and an index of `columns`."""
        return f"{self.path}, row {row}, column {self._header[self._layout.numbers[column]]!r}"

    def cells(self, names: Sequence[str]) -> dict[str, list[Any]]:
        """Return the cells of some columns as they stand."""
        positions = dict(zip(self.columns, self._layout.numbers, strict=True))
        rows = [[cells[positions[name]] for name in names] for cells in self._rows()]
        return {name: [row[index] for row in rows] for index, name in enumerate(names)}

    def read_as(self, features: Iterable[Column]) -> list[Column]:
        """Let these columns hold dates, categories and gaps. Return them as they will be read."""
        for feature in features:
            column = self.columns.index(feature.name)
            if feature.kind == "date":
                at = self._layout.numbers[column]
                order = self._dates or order_shown(key(cells[at]) for cells in self._rows())
                feature = replace(feature, order=order or feature.order)
            self._features[column] = feature
        return list(self._features.values())

    def chunks(self) -> Iterator[Chunk]:
        """Yield the rows, some at a time. Callers must leave the chunks as they are."""
        if self._kept is not None:
            yield from self._kept
            return
        kept, size, sums = [], 0, np.zeros(len(self.columns))
        for chunk in self._read():
            if chunk.ids:
                sums = self._refuse_totals(chunk, sums)
            size += _bytes_of(chunk)
            kept.append(chunk)
            if size > KEPT_BYTES:
                kept.clear()
            yield chunk
        self._kept = kept if size <= KEPT_BYTES else None

    def _read(self) -> Iterator[Chunk]:
        numeric = all(feature.kind == "number" for feature in self._features.values())
        for block in self._reading.blocks(self._layout):
            if numeric and (chunk := self._plain(block, lambda: self._mark or self._usual_mark)):
                yield chunk
                continue
            at = self._layout.id
            for rows in in_lists(self._padded(block.rows), CHUNK_CELLS // len(self._header) or 1):
                ids = [] if at is None else [text_of(cells[at]) for _, cells in rows]
                yield Chunk(self._numbers(rows), ids, [row for row, _ in rows])

    def _plain(self, block: Block, mark: Callable[[], str]) -> Chunk | None:
        """Convert a block at once, unless one of its cells needs a closer look."""
        if chunk := block.plain(mark):
            largest = np.abs(chunk.numbers).max()  # NaN, if any is.
            if largest < HUGE or (self._infinite and not np.isnan(largest)):
                return chunk
        return None

    def _refuse_totals(self, chunk: Chunk, sums: Floats) -> Floats:
        """Stop at a row that adds up those above it. Return the sums after this chunk."""
        finite = np.where(np.isfinite(chunk.numbers), chunk.numbers, 0.0)
        finite[:, [at for at, feature in self._features.items() if feature.kind != "number"]] = 0
        for index in [at for at, id in enumerate(map(str.casefold, chunk.ids)) if id in _TOTALS]:
            adds_up = np.isclose(finite[index], sums + finite[:index].sum(axis=0), rtol=1e-3)
            if (adds_up | np.isnan(chunk.numbers[index])).all():
                raise ValueError(
                    f"{self.path}, row {chunk.rows[index]}: {chunk.ids[index]!r} adds up the rows "
                    "above it: remove that row"
                )
        return sums + finite.sum(axis=0)

    def _padded(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Give each row a cell for every heading, and refuse cells that have none."""
        width, unnamed = self._layout.width, self._layout.unnamed
        for row, cells in rows:
            if len(cells) != width or unnamed:
                cells = [*cells, *[""] * (width - len(cells))]
                for position in (*unnamed, *range(width, len(cells))):
                    if not is_blank(cells[position]):
                        raise ValueError(
                            f"{self.path}, row {row}, column {position + 1}: "
                            f"{cells[position]!r} has no heading above it"
                        )
            yield row, cells

    @cached_property
    def _mark(self) -> str:
        """The table's decimal mark, or "" if none of its numbers shows it."""
        if self._decimal:
            return self._decimal
        # Most tables show it at once. Whole numbers never do, and are best passed over in blocks.
        return decimal_mark(islice(self._cells(), FIRST_CELLS)) or (
            "" if self.is_all_plain() else decimal_mark(self._cells())
        )

    def is_all_plain(self) -> bool:
        """Whether every cell that is read is a number, written in the usual way."""
        blocks = self._reading.blocks(self._layout)
        return all(self._plain(block, lambda: self._usual_mark) for block in blocks)

    def _rows(self) -> Iterator[Sequence[Any]]:
        rows = chain.from_iterable(block.rows for block in self._reading.blocks(self._layout))
        return (cells for _, cells in self._padded(rows))

    def _cells(self) -> Iterator[Any]:
        return (cells[at] for cells in self._rows() for at in self._layout.numbers)

    def _numbers(self, rows: list[Row]) -> Floats:
        numbers = np.empty((len(rows), len(self.columns)))
        strict = [column for column in range(len(self.columns)) if column not in self._features]
        for columns in filter(None, (strict, *([column] for column in self._features))):
            numbers[:, columns] = self._numbers_in(rows, columns)
        return numbers

    def _numbers_in(self, rows: list[Row], columns: list[int]) -> Floats:
        """Read one column of features, or any that must hold numbers."""
        positions = [self._layout.numbers[column] for column in columns]
        cells = [cells[position] for _, cells in rows for position in positions]
        feature = self._features.get(columns[0])

        def place(index: int) -> str:
            return self.place(rows[index // len(columns)][0], columns[index % len(columns)])

        numbers = None if feature and feature.kind != "number" else self._converted(cells)
        if numbers is None or np.isnan(numbers).any():
            numbers = np.empty(len(cells))
            for index, cell in enumerate(cells):
                try:
                    numbers[index] = (
                        feature.read(cell, self._number) if feature else self._number(cell)
                    )
                except ValueError as error:
                    is_first = index == 0 and rows[0][0] == self._header_row + 1
                    hint = self._id_hint(positions[0]) if is_first else ""
                    if feature and "could have its day" in str(error):
                        hint = ": say which with --dates"
                    raise ValueError(f"{place(index)}: {error}{hint}") from None
        if not self._infinite and (huge := np.abs(numbers) >= HUGE).any():
            index = int(huge.argmax())
            raise ValueError(f"{place(index)}: {cells[index]!r} is not finite")
        return numbers.reshape(len(rows), -1)

    def _number(self, cell: Any) -> float:
        return number(cell, self._mark, self._usual_mark)

    def _converted(self, cells: list[Any]) -> Floats | None:
        """Convert all the cells at once, unless one of them needs a closer look."""
        kinds = set(map(type, cells))
        if kinds == {str}:
            mark, text = self._mark or self._usual_mark, "\0".join(cells)
            if ("," if mark == "." else ".") in text or "_" in text:
                return None
            if mark == ",":
                cells = [cell.replace(",", ".") for cell in cells]
        elif not kinds <= {int, float}:
            return None
        with suppress(ValueError, OverflowError):
            return np.array(cells, dtype=np.float64)
        return None


def _bytes_of(chunk: Chunk) -> int:
    rows = 0 if isinstance(chunk.rows, range) else 40 * len(chunk.rows)
    return chunk.numbers.nbytes + rows + sum(map(sys.getsizeof, chunk.ids)) + 8 * len(chunk.ids)
