"""Tables of numbers as people save them, in CSV, Parquet or Excel files; and tables of results."""

import argparse
import csv
import gzip
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import islice
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..archive import replacing
from ..arrays import HUGE, Floats
from ..loading import file_format
from ..messages import choices
from .cells import (
    CHUNK_CELLS,
    EXCEL,
    PARQUET,
    Reading,
    Row,
    StrayQuote,
    is_blank,
    library,
    readings,
)
from .numbers import decimal_mark, number

#: How many filled rows are searched for the header.
TITLE_ROWS = 30
#: Columns that name the rows, unless the caller has a use for the name.
ID_COLUMNS = ("id", "scenario", "scenario_id", "name")

_PUNCTUATION = str.maketrans("[", ":", "]_")  # So "Row upper[d]" is "row_upper:d".
_TOTALS = {"total", "totals", "total:", "grand total", "sum"}
_PANDAS_INDEX = re.compile(r"|unnamed:?\d+|indexlevel\d+|index")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that a `Table` may ask for. `options_from` gives them as its arguments."""
    parser.add_argument("--id", metavar="COLUMN", help="the column that names the rows")
    parser.add_argument("--sheet", help="the sheet of a workbook, where several would do")
    parser.add_argument("--decimal", choices=".,", help="the decimal mark, where it is in doubt")


def options_from(options: argparse.Namespace) -> dict[str, Any]:
    return {"id": options.id, "sheet": options.sheet, "decimal": options.decimal}


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Raise ValueError now if an output cannot be written, or is an input or another output."""
    taken = list(filter(None, inputs))
    for path in filter(None, outputs):
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is not an ordinary file")
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
        for other in taken:
            linked = path.exists() and other.exists() and path.samefile(other)
            if linked or path.resolve() == other.resolve():
                raise ValueError(f"writing {path} would overwrite an input")
        taken.append(path)


class Chunk(NamedTuple):
    """Some rows: their numbers in the order of `Table.columns`, their ids, and where they are."""

    numbers: Floats
    ids: list[str] | None
    rows: list[int]


class Table:
    """A table with a header, read in chunks so that its length costs no memory.

    Args:
        path: A Parquet or Excel file, by its ending; else a CSV file, perhaps gzipped.
        names: The column names that mean something. Letter case and spacing may differ.
        others: What to do with further columns: "refuse", "skip", or "read" under their names.
        infinite: Whether a cell may be infinite.
        id: The column that names the rows, if not one of `ID_COLUMNS`.
        sheet: The sheet to read, if not the only one with such a header.
        decimal: The decimal mark, if not the one that the numbers show.

    Attributes:
        columns: The columns of numbers in the file's order, spelt as in `names`.
        id_column: The heading of the column that names the rows, or None.
    """

    def __init__(
        self,
        path: Path,
        names: Iterable[str],
        *,
        others: str = "refuse",
        infinite: bool = False,
        id: str | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
    ) -> None:
        self.path = path
        self._infinite, self._decimal = infinite, decimal
        self._names = _Names(names)
        self._id, self._ids = id, _Names(ID_COLUMNS if id is None else [id])
        self._reading, self._header_row, self._header, self._usual_mark = self._find_header(sheet)
        self.columns: list[str] = []
        self.id_column: str | None = None
        self._positions: list[int] = []
        self._id_position: int | None = None
        self._unnamed: list[int] = []
        self._read_header(others)

    def _find_header(self, sheet: str | None) -> tuple[Reading, int, list[str], str]:
        ways, is_workbook = readings(self.path), file_format(self.path) in EXCEL
        if sheet is not None and is_workbook:
            if sheet not in ways:
                raise ValueError(f"{self.path} has no sheet {sheet!r}: {choices(sheet, ways)}")
            ways = {sheet: ways[sheet]}
        found = {way: best for way in ways if (best := self._likeliest_header(ways[way]))}
        if not found:
            raise ValueError(f"{self.path} is empty, or begins with a stray quote")
        if is_workbook and len(fitting := [way for way in found if found[way][0][0]]) > 1:
            raise ValueError(
                f"{self.path}: the sheets {' and '.join(map(repr, fitting))} could each be meant: "
                "choose one with --sheet"
            )
        way = max(found, key=lambda way: found[way][0])
        _, row, header = found[way]
        if way == "," and len(header) == 1:  # Nothing to separate, so a comma is part of a number.
            return ways.get(";", ways[way]), row, header, "."
        return ways[way], row, header, "," if way == ";" else "."

    def _likeliest_header(self, reading: Reading) -> tuple[tuple[int, ...], int, list[str]] | None:
        """Return the first row that is mostly known names, or else the one with most of them."""
        best = None
        # Under the wrong separator, a sound quote can look stray.
        with closing(reading()) as rows, suppress(StrayQuote):
            for row, cells in islice(rows, TITLE_ROWS):
                header = [_text(cell) for cell in cells]
                filled = [cell for cell in header if cell]
                known = sum(bool(self._names.matches(cell)) for cell in filled)
                aside = sum(bool(self._ids.matches(cell)) for cell in filled)
                words = sum(any(map(str.isalpha, cell)) for cell in filled)
                score = known, words, len(header) > 1
                if best is None or score > best[0]:
                    best = score, row, header
                if known and 2 * (known + aside) > len(filled) > 1:
                    break
        return best

    def _read_header(self, others: str) -> None:
        for position, heading in enumerate(self._header):
            matches = self._names.matches(heading)
            is_id = self._ids.matches(heading) and (self._id is not None or not matches)
            if is_id and self.id_column is not None:
                raise ValueError(
                    f"{self.path}: both {self.id_column!r} and {heading!r} could name the rows: "
                    "keep one"
                )
            if is_id:
                self.id_column, self._id_position = heading, position
            elif not heading and self.columns:
                self._unnamed.append(position)
            elif not matches and (others == "skip" or _PANDAS_INDEX.fullmatch(_squeezed(heading))):
                continue
            elif len(matches) == 1 or (others == "read" and not matches):
                self.columns.append(matches[0] if matches else heading)
                self._positions.append(position)
            else:
                cause = f"is unknown: {choices(heading, self._names.exact)}"
                if matches:
                    cause = f"could be {' or '.join(map(repr, matches))}"
                place = (
                    self.path if not self._header_row else f"{self.path}, row {self._header_row}"
                )
                raise ValueError(f"{place}: the column {heading!r} {cause}")
        if self._id is not None and self.id_column is None:
            raise ValueError(f"{self.path} has no column {self._id!r}")
        if not self.columns:
            raise ValueError(f"{self.path} has no column of numbers")
        name, count = Counter(self.columns).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{self.path}: {count} columns name {name!r}")

    def place(self, row: int, column: int) -> str:
        """Name a cell for a message, from an entry of `Chunk.rows` and an index of `columns`."""
        return f"{self.path}, row {row}, column {self._header[self._positions[column]]!r}"

    def chunks(self, most: int = 4096, skip: int = 0) -> Iterator[Chunk]:
        """Yield up to `most` rows at a time, leaving out the first `skip` rows."""
        size = max(1, min(most, CHUNK_CELLS // len(self._header)))
        rows = islice(self._body(), skip, None)
        sums = np.zeros(len(self.columns))
        while block := list(islice(rows, size)):
            ids, numbers = None, self._numbers(block)
            if self._id_position is not None:
                ids = [_text(cells[self._id_position]) for _, cells in block]
            chunk = Chunk(numbers, ids, [row for row, _ in block])
            if ids and not skip:
                sums = self._refuse_totals(chunk, ids, sums)
            yield chunk

    def _refuse_totals(self, chunk: Chunk, ids: list[str], sums: Floats) -> Floats:
        """Stop at a row that adds up those above it. Return the sums after this chunk."""
        finite = np.nan_to_num(chunk.numbers, posinf=0.0, neginf=0.0)
        for index, id in enumerate(ids):
            if id.casefold() in _TOTALS:
                above = sums + finite[:index].sum(axis=0)
                if np.allclose(finite[index], above, rtol=1e-3):
                    raise ValueError(
                        f"{self.path}, row {chunk.rows[index]}: {id!r} adds up the rows above it: "
                        "remove that row"
                    )
        return sums + finite.sum(axis=0)

    def _body(self) -> Iterator[Row]:
        width = len(self._header)
        for row, cells in self._reading():
            if row <= self._header_row:
                continue
            if len(cells) != width or self._unnamed:
                cells = [*cells, *[""] * (width - len(cells))]
                for position in (*self._unnamed, *range(width, len(cells))):
                    if not is_blank(cells[position]):
                        raise ValueError(
                            f"{self.path}, row {row}, column {position + 1}: "
                            f"{cells[position]!r} has no heading above it"
                        )
            yield row, cells

    @cached_property
    def _mark(self) -> str:
        cells = (map(cells.__getitem__, self._positions) for _, cells in self._body())
        return self._decimal or decimal_mark(map(list, cells))

    def _numbers(self, block: list[Row]) -> Floats:
        cells = [cells[position] for _, cells in block for position in self._positions]
        numbers = self._plain_numbers(cells)
        if numbers is None or np.isnan(numbers).any():
            numbers = np.empty(len(cells))
            for index, cell in enumerate(cells):
                try:
                    numbers[index] = number(cell, self._mark, self._usual_mark)
                except ValueError as error:
                    raise ValueError(f"{self._place_in(block, index)}: {error}") from None
        if not self._infinite and (np.abs(numbers) >= HUGE).any():
            index = int(np.abs(numbers).argmax())
            raise ValueError(f"{self._place_in(block, index)}: {cells[index]!r} is not finite")
        return numbers.reshape(len(block), -1)

    def _plain_numbers(self, cells: list[Any]) -> Floats | None:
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

    def _place_in(self, block: list[Row], index: int) -> str:
        row, column = divmod(index, len(self._positions))
        return self.place(block[row][0], column)


class _Names:
    """Matches a heading exactly if it can, else without regard to letter case and spacing."""

    def __init__(self, names: Iterable[str]) -> None:
        self.exact = dict.fromkeys(names)

    @cached_property
    def _alike(self) -> dict[str, list[str]]:
        alike = defaultdict(list)
        for name in self.exact:
            alike[_squeezed(name)].append(name)
        return alike

    def matches(self, heading: str) -> list[str]:
        heading = heading if heading in self.exact else heading.removeprefix("'")
        if heading in self.exact:
            return [heading]
        alike = self._alike.get(_squeezed(heading), []) if heading else []
        return [name for name in alike if name == "".join(heading.split())] or alike


def _squeezed(name: str) -> str:
    return "".join(name.translate(_PUNCTUATION).split()).casefold()


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell).strip()


def as_text(text: str) -> str:
    """Keep a spreadsheet from running a CSV cell as a formula."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[\d.]+", text)
    return "'" + text if risky else text


def check_writable(path: Path, columns: int, rows: int) -> None:
    """Raise ValueError now if `write_table` could not write a table of this size later."""
    ending = file_format(path)
    gzipped = path.suffix.lower() == ".gz" and ending in PARQUET + EXCEL
    if gzipped or ending in (".xls", ".xlsm", ".xlsb", ".ods", ".json"):
        raise ValueError(f"{path}: results are written as .csv, .parquet or .xlsx")
    if ending in PARQUET:
        library("pyarrow.parquet")
    if ending in EXCEL:
        library("openpyxl")
        if columns > 16_384 or rows >= 1_048_576:
            raise ValueError(
                f"{path}: a sheet cannot hold {rows:,} rows of {columns:,} columns; "
                "write .csv or .parquet"
            )


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a Parquet or Excel file, by its ending, or else CSV. It appears only when whole.

    Each column holds either strings, which stay text, or numbers with None for a gap.
    """
    check_writable(path, len(header), 0)
    with replacing(path) as draft:
        if file_format(path) in PARQUET:
            _write_parquet(draft, header, iter(rows))
        elif file_format(path) in EXCEL:
            _write_workbook(draft, header, rows)
        else:
            _write_csv(draft, path, header, rows)


def _write_csv(
    draft: Path, path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    with draft.open("wb") as raw:
        # A gzip file holds a name, which must not be the draft's.
        sink = gzip.GzipFile(path.stem, "wb", fileobj=raw) if path.suffix.lower() == ".gz" else raw
        with io.TextIOWrapper(sink, "utf-8", newline="") as file:
            writer = csv.writer(file, delimiter="\t" if file_format(path) == ".tsv" else ",")
            writer.writerow(map(as_text, header))
            writer.writerows([as_text(c) if isinstance(c, str) else c for c in r] for r in rows)


def _write_parquet(path: Path, header: Sequence[str], rows: Iterator[Sequence[Any]]) -> None:
    arrow, parquet = library("pyarrow"), library("pyarrow.parquet")
    size = max(4 * CHUNK_CELLS // len(header), 64)
    block = list(islice(rows, size))
    first = block[0] if block else [None] * len(header)
    kinds = [arrow.string() if isinstance(cell, str) else arrow.float64() for cell in first]
    schema = arrow.schema(zip(header, kinds, strict=True))
    with parquet.ParquetWriter(path, schema) as writer:
        while block:
            writer.write_table(
                arrow.table(list(map(list, zip(*block, strict=True))), schema=schema)
            )
            block = list(islice(rows, size))


def _write_workbook(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    book, cells = library("openpyxl").Workbook(write_only=True), library("openpyxl.cell.cell")
    sheet = book.create_sheet("results")

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value if value is None or isfinite(value) else str(value)
        if len(value) > 32_767 or cells.ILLEGAL_CHARACTERS_RE.search(value):
            raise ValueError(f"a sheet cannot hold the text {value[:40]!r}: write .csv or .parquet")
        text = cells.WriteOnlyCell(sheet, value)
        text.data_type = "s"  # Never a formula.
        return text

    sheet.append(list(map(cell, header)))
    for row in rows:
        sheet.append(list(map(cell, row)))
    book.save(path)
