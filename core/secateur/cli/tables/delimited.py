"""Reading CSV files, with any separator."""

import csv
import io
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import TextIO

import numpy as np

from ...loading import open_bytes
from .cells import CHUNK_CELLS, Block, Chunk, Layout, Reading, Row, is_blank

_SWAP_MARKS = str.maketrans(".,", ",.")


class StrayQuote(ValueError):
    """A quote that makes one cell of several rows."""


def allow_long_cells() -> None:
    """A long route is one cell, and so is a wide row that is tried with the wrong separator."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**27))


class Delimited(Reading):
    """A text file in UTF-8, perhaps gzipped. Its rows are numbered by line."""

    def __init__(self, path: Path, separator: str) -> None:
        self._path, self._separator = path, separator
        inside = rf"[^{separator}\r\n]"
        self._quoted_cell = re.compile(rf'"(?<!{inside}")[^"\r\n]*"(?!{inside})')

    def rows(self) -> Generator[Row, None, None]:
        with self._text() as text:
            yield from self._rows(text, 0)

    def blocks(self, layout: Layout) -> Iterator[Block]:
        fields, done = _fields(layout), layout.header_row

        def rows_through(last: int, lines: Iterable[str]) -> Iterator[Row]:
            nonlocal done
            for done, cells in self._rows(lines, done):  # noqa: B020
                yield done, cells
                if done >= last:
                    return

        with self._text() as text:
            for _ in range(done):
                text.readline()
            while lines := text.readlines(4 * CHUNK_CELLS):
                whole = "".join(lines)
                if '"' in whole and '"' in self._quoted_cell.sub("", whole):
                    # A cell may hold a line break, so only the csv module knows where rows end.
                    yield Block(rows_through(done + len(lines), chain(lines, text)))
                    continue
                if not whole.isspace():
                    yield Block(self._rows(lines, done), partial(self._plain, fields, lines, done))
                done += len(lines)

    def _plain(
        self, fields: np.dtype, lines: list[str], before: int, mark: Callable[[], str]
    ) -> Chunk | None:
        swap, separator = mark() == ",", self._separator
        if swap:  # NumPy knows only decimal points.
            lines = io.StringIO("".join(lines).translate(_SWAP_MARKS), newline="").readlines()
            separator = separator.translate(_SWAP_MARKS)
        try:
            read = np.loadtxt(lines, fields, None, separator, quotechar='"', ndmin=1)
        except ValueError:
            return None
        rows = range(before + 1, before + 1 + len(lines))
        filled = rows if len(read) == len(rows) else _filled(rows, lines)
        if len(read) != len(filled) or any(np.any(run != "") for run in _runs(read, "unnamed")):
            return None
        ids = [id for run in _runs(read, "id") for id in map(str.strip, run[:, 0])]
        if swap:
            ids = [id.translate(_SWAP_MARKS) for id in ids]
        return Chunk(np.hstack(_runs(read, "number")), ids, filled)

    def _rows(self, lines: Iterable[str], before: int) -> Iterator[Row]:
        allow_long_cells()
        record: list[str] = []

        def recorded() -> Iterator[str]:
            for line in lines:
                record.append(line)
                yield line

        read = partial(csv.reader, delimiter=self._separator, skipinitialspace=True)
        reader = read(recorded())
        try:
            for cells in reader:
                if len(record) > 1:
                    try:
                        next(read(record, strict=True))
                    except csv.Error:
                        row = before + reader.line_num - len(record) + 1
                        raise StrayQuote(
                            f"{self._path}, row {row}: a quote is not closed"
                        ) from None
                # A lone "" is how pandas writes a missing value in a table of one column.
                if not all(map(is_blank, cells)) or record[0].strip() == '""':
                    yield before + reader.line_num, cells
                record.clear()
        except csv.Error as error:
            raise ValueError(f"{self._path}, row {before + reader.line_num}: {error}") from None

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        with (
            open_bytes(self._path) as file,
            io.TextIOWrapper(file, "utf-8-sig", newline="") as text,
        ):
            try:
                yield text
            except UnicodeDecodeError:
                raise ValueError(f"{self._path} is not in UTF-8: save it as 'CSV UTF-8'") from None


def _fields(layout: Layout) -> np.dtype:
    """Describe a row to NumPy: one field for each run of columns of a kind."""
    kinds = dict.fromkeys(range(layout.width), "skipped")
    kinds |= dict.fromkeys(layout.numbers, "number") | dict.fromkeys(layout.unnamed, "unnamed")
    if layout.id is not None:
        kinds[layout.id] = "id"
    return np.dtype(
        [
            (f"{kind} {index}", float if kind == "number" else object, (len(list(run)),))
            for index, (kind, run) in enumerate(groupby(kinds.values()))
        ]
    )


def _runs(read: np.ndarray, kind: str) -> list[np.ndarray]:
    return [read[name] for name in read.dtype.names or () if name.startswith(kind)]


def _filled(rows: range, lines: list[str]) -> list[int]:
    """NumPy passes over empty lines."""
    return [row for row, line in zip(rows, lines, strict=True) if line[0] not in "\r\n"]
