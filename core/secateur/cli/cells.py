"""The cells of CSV, Parquet and Excel files, row by row, as each format's library gives them."""

import csv
import io
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from ..loading import file_format, open_bytes

#: A row's number, counted as its user would, and its cells.
Row = tuple[int, Sequence[Any]]
Reading = Callable[[], Generator[Row, None, None]]

PARQUET, EXCEL = (".parquet", ".pq"), (".xlsx", ".xlsm")
#: About how many cells are held in memory at a time.
CHUNK_CELLS = 100_000


class StrayQuote(ValueError):
    """A quote that makes one cell of several rows."""


def library(module: str) -> Any:
    """Import the library for a format, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        package = module.partition(".")[0]
        raise ModuleNotFoundError(f"this kind of table needs: pip install {package}") from None


def readings(path: Path) -> dict[str, Reading]:
    """Return the ways to read a file: one for each sheet, or for each separator."""
    path.open("rb").close()  # The operating system names the cause best.
    if not path.is_file():
        raise ValueError(f"{path} must be an ordinary file, as it is read more than once")
    ending = file_format(path)
    if ending in PARQUET:
        return {"": partial(_parquet_rows, path)}
    if ending in EXCEL:
        with _workbook(path) as book:
            shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        return {title: partial(_sheet_rows, path, title) for title in shown}
    if ending in (".xls", ".xlsb", ".ods"):
        raise ValueError(f"{path}: save it as .xlsx or .csv, as {ending} files are not read")
    return {separator: partial(_csv_rows, path, separator) for separator in ",;\t|"}


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def allow_long_cells() -> None:
    """A long route is one cell, and so is a wide row that is tried with the wrong separator."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**27))


def _csv_rows(path: Path, separator: str) -> Generator[Row, None, None]:
    allow_long_cells()
    with open_bytes(path) as file, io.TextIOWrapper(file, "utf-8-sig", newline="") as text:
        record: list[str] = []

        def lines() -> Iterator[str]:
            for line in text:
                record.append(line)
                yield line

        read = partial(csv.reader, delimiter=separator, skipinitialspace=True)
        reader = read(lines())
        try:
            for cells in reader:
                if len(record) > 1:
                    try:
                        next(read(record, strict=True))
                    except csv.Error:
                        row = reader.line_num - len(record) + 1
                        raise StrayQuote(f"{path}, row {row}: a quote is not closed") from None
                # A lone "" is how pandas writes a missing value in a table of one column.
                if not all(map(is_blank, cells)) or record[0].strip() == '""':
                    yield reader.line_num, cells
                record.clear()
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not in UTF-8: save it as 'CSV UTF-8'") from None
        except csv.Error as error:
            raise ValueError(f"{path}, row {reader.line_num}: {error}") from None


def _parquet_rows(path: Path) -> Generator[Row, None, None]:
    parquet = library("pyarrow.parquet")
    with _unreadable(path, "a Parquet file"), path.open("rb") as source:
        file = parquet.ParquetFile(source, buffer_size=4096, pre_buffer=False)
        names, number = file.schema_arrow.names, 0
        ranges = _named_ranges(file)
        yield number, [*names, *ranges]
        for batch in file.iter_batches(max(CHUNK_CELLS // len(names), 64), use_threads=False):
            for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                labels = [index[number] for index in ranges.values()]
                number += 1
                if len(cells) == 1 or not all(map(is_blank, cells)):
                    yield number, (*cells, *labels)


def _named_ranges(file: Any) -> dict[str, range]:
    """pandas keeps an index of evenly spaced integers in a note, not in a column."""
    notes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    ranges = {
        note["name"]: range(note["start"], note["stop"], note["step"])
        for note in notes
        if isinstance(note, dict) and note["name"]
    }
    return {name: index for name, index in ranges.items() if len(index) == file.metadata.num_rows}


def _sheet_rows(path: Path, title: str) -> Generator[Row, None, None]:
    with closing(_sheet(path, title)) as rows, closing(_sheet(path, title, False)) as formulas:
        for number, cells in rows:
            values = [cell.value for cell in cells]
            # A formula that no spreadsheet has worked out yet looks like an empty number.
            if all(map(is_blank, values)) and {cell.data_type for cell in cells} == {"n"}:
                values = next([c.value for c in row] for at, row in formulas if at == number)
            if not all(map(is_blank, values)):
                yield number, values


def _sheet(path: Path, title: str, worked_out: bool = True) -> Generator[Row, None, None]:
    with _workbook(path, worked_out) as book:
        sheet = book[title]
        sheet.reset_dimensions()  # Some programs state a size that leaves rows out.
        yield from enumerate(sheet.iter_rows(), start=1)


@contextmanager
def _workbook(path: Path, worked_out: bool = True) -> Iterator[Any]:
    openpyxl = library("openpyxl")
    with _unreadable(path, "an Excel workbook"):
        with warnings.catch_warnings(action="ignore"):  # They concern styles.
            book = openpyxl.load_workbook(path, read_only=True, data_only=worked_out)
        with closing(book):
            yield book


@contextmanager
def _unreadable(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A damaged file can fail anywhere in these libraries.
        raise ValueError(f"{path} cannot be read as {kind}: {error}") from None
