"""Reading the sheets of Excel workbooks."""

import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from .cells import Reading, Row, is_blank, library, unreadable


def sheets(path: Path) -> dict[str, Reading]:
    """Return the visible sheets by title."""
    with _workbook(path) as book:
        shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    return {title: _Sheet(path, title) for title in shown}


class _Sheet(Reading):
    def __init__(self, path: Path, title: str) -> None:
        self._path, self._title = path, title

    def rows(self) -> Generator[Row, None, None]:
        with closing(self._cells(True)) as rows, closing(self._cells(False)) as formulas:
            for number, cells in rows:
                values = [cell.value for cell in cells]
                # A formula that no spreadsheet has worked out yet looks like an empty number.
                if all(map(is_blank, values)) and {cell.data_type for cell in cells} == {"n"}:
                    values = next([c.value for c in row] for at, row in formulas if at == number)
                if not all(map(is_blank, values)):
                    yield number, values

    def _cells(self, worked_out: bool) -> Generator[Row, None, None]:
        with _workbook(self._path, worked_out) as book:
            sheet = book[self._title]
            sheet.reset_dimensions()  # Some programs state a size that leaves rows out.
            yield from enumerate(sheet.iter_rows(), start=1)


@contextmanager
def _workbook(path: Path, worked_out: bool = True) -> Iterator[Any]:
    openpyxl = library("openpyxl")
    with unreadable(path, "an Excel workbook"):
        with warnings.catch_warnings(action="ignore"):  # They concern styles.
            book = openpyxl.load_workbook(path, read_only=True, data_only=worked_out)
        with closing(book):
            yield book
