"""Writing tables of results."""

import csv
import gzip
import io
import re
from collections.abc import Iterable, Sequence
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...archive import replacing
from ...arrays import Array, Floats
from ...loading import file_format
from .cells import CHUNK_CELLS, EXCEL, PARQUET, in_lists, library

_NEEDS_QUOTES = re.compile(r'[",\r\n]')
#: Finds all text that needs quotes or `as_text`, and little else.
_DELICATE = re.compile(rf"^\s*[=+@-]|{_NEEDS_QUOTES.pattern}")


class Columns(NamedTuple):
    """The headings of a table, and the positions of the columns that hold text, not numbers."""

    headings: Sequence[str]
    texts: Sequence[int]


def spelt(numbers: Floats) -> Array:
    """Return each number as the shortest text that reads back the same, and NaN as ""."""
    # Spelling is slow, and decisions are mostly zeros and other values that repeat.
    is_used = numbers != 0
    values, found = np.unique(numbers[is_used], return_inverse=True)
    spellings = np.array(["0.0", *map(repr, values.tolist())], object)
    spellings[1:][np.isnan(values)] = ""
    which = np.zeros(numbers.shape, np.intp)
    which[is_used] = found + 1
    return spellings[which]


def csv_cells(texts: Sequence[str], guarded: bool) -> Sequence[str]:
    """Return texts as they stand between the commas of a CSV file; if `guarded`, `as_text`."""
    if not any(map(_DELICATE.search, texts)):
        return texts
    return [
        '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
        for text in (map(as_text, texts) if guarded else texts)
    ]


def as_text(text: str) -> str:
    """Keep a spreadsheet from running a CSV cell as a formula."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-[\d.]+", text)
    return "'" + text if risky else text


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Raise ValueError now if an output cannot be written, or is an input or another output."""
    taken = list(filter(None, inputs))
    for path in filter(None, outputs):
        if str(path) == "-" or (path.exists() and not path.is_file()):
            raise ValueError(f"{path} is not an ordinary file")
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
        for other in taken:
            linked = path.exists() and other.exists() and path.samefile(other)
            if linked or path.resolve() == other.resolve():
                raise ValueError(f"writing {path} would overwrite an input")
        taken.append(path)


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


def write_table(path: Path, columns: Columns, rows: Iterable[list[str]]) -> None:
    """Write a Parquet or Excel file, by its ending, or else CSV. It appears only when whole.

    The rows' numbers are `spelt`, and their text stays text.
    """
    with replacing(path) as draft:
        if file_format(path) in PARQUET:
            _write_parquet(draft, columns, rows)
        elif file_format(path) in EXCEL:
            _write_workbook(draft, columns, rows)
        else:
            _write_csv(draft, path, columns, rows)


def _write_csv(draft: Path, path: Path, columns: Columns, rows: Iterable[list[str]]) -> None:
    with draft.open("wb") as raw:
        # A gzip file holds a name, which must not be the draft's.
        sink = gzip.GzipFile(path.stem, "wb", fileobj=raw) if path.suffix.lower() == ".gz" else raw
        with io.TextIOWrapper(sink, "utf-8", newline="") as file:
            writer = csv.writer(file, delimiter="\t" if file_format(path) == ".tsv" else ",")
            writer.writerow(map(as_text, columns.headings))
            for cells in rows:
                for position in columns.texts:
                    cells[position] = as_text(cells[position])
                writer.writerow(cells)


def _write_parquet(path: Path, columns: Columns, rows: Iterable[list[str]]) -> None:
    arrow, parquet = library("pyarrow"), library("pyarrow.parquet")
    is_number = np.ones(len(columns.headings), bool)
    is_number[columns.texts] = False
    kinds = [arrow.float64() if flag else arrow.string() for flag in is_number]
    schema = arrow.schema(zip(columns.headings, kinds, strict=True))
    with parquet.ParquetWriter(path, schema) as writer:
        for block in in_lists(rows, max(4 * CHUNK_CELLS // len(kinds), 64)):
            cells = np.array(block, object).T
            spellings = cells[is_number]
            spellings[spellings == ""] = np.nan
            numbers = iter(spellings.astype(np.float64))
            arrays = [
                arrow.array(next(numbers) if flag else column, from_pandas=True)  # NaN is null.
                for flag, column in zip(is_number, cells, strict=True)
            ]
            writer.write_table(arrow.table(arrays, schema=schema))


def _write_workbook(path: Path, columns: Columns, rows: Iterable[list[str]]) -> None:
    book, cells = library("openpyxl").Workbook(write_only=True), library("openpyxl.cell.cell")
    sheet = book.create_sheet("results")

    def text(value: str) -> Any:
        if len(value) > 32_767 or cells.ILLEGAL_CHARACTERS_RE.search(value):
            raise ValueError(f"a sheet cannot hold the text {value[:40]!r}: write .csv or .parquet")
        cell = cells.WriteOnlyCell(sheet, value)
        cell.data_type = "s"  # Never a formula.
        return cell

    def number(value: str) -> float | str | None:
        return float(value) if value and isfinite(float(value)) else value or None

    sheet.append(list(map(text, columns.headings)))
    for row in rows:
        sheet.append([(text if at in columns.texts else number)(v) for at, v in enumerate(row)])
    book.save(path)
