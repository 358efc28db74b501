"""Reading Parquet files."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .cells import (
    CHUNK_CELLS,
    Block,
    Chunk,
    Layout,
    Reading,
    Row,
    is_blank,
    library,
    text_of,
    unreadable,
)


class Parquet(Reading):
    """Its column names are row 0."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def rows(self) -> Generator[Row, None, None]:
        with self._file() as file:
            yield 0, [*file.schema_arrow.names, *_named_ranges(file)]
            for rows, columns, labels in _batches(file):
                yield from self._rows(rows, columns, labels)

    def blocks(self, layout: Layout) -> Iterator[Block]:
        if layout.header_row or layout.unnamed:  # A spreadsheet's cells, saved as they were.
            yield from super().blocks(layout)
            return
        with self._file() as file:
            for rows, columns, labels in _batches(file):
                plain = partial(self._plain, layout, rows, [*columns, *labels])
                yield Block(self._rows(rows, columns, labels), plain)

    def _rows(self, rows: range, columns: list[Any], labels: list[Any]) -> Iterator[Row]:
        with self._blamed():
            lists = [column.to_pylist() for column in (*columns, *labels)]
        for row, cells in zip(rows, zip(*lists, strict=True), strict=True):
            if len(columns) == 1 or not all(map(is_blank, cells[: len(columns)])):
                yield row, cells

    def _plain(
        self, layout: Layout, rows: range, columns: list[Any], _: Callable[[], str]
    ) -> Chunk | None:
        with self._blamed():
            numbers = [columns[at].to_numpy(zero_copy_only=False) for at in layout.numbers]
            if any(column.dtype.kind not in "iuf" for column in numbers):
                return None
            ids = [] if layout.id is None else columns[layout.id].to_pylist()
        return Chunk(np.array(numbers, np.float64).T, list(map(text_of, ids)), rows)

    @contextmanager
    def _file(self) -> Iterator[Any]:
        parquet = library("pyarrow.parquet")
        with self._blamed(), self._path.open("rb") as source:
            yield parquet.ParquetFile(source, buffer_size=4096, pre_buffer=False)

    def _blamed(self) -> Any:
        return unreadable(self._path, "a Parquet file")


def _batches(file: Any) -> Iterator[tuple[range, list[Any], list[Any]]]:
    """Yield some rows' numbers, their columns, and further columns for the named ranges."""
    array, ranges, start = library("pyarrow").array, _named_ranges(file).values(), 0
    size = max(CHUNK_CELLS // len(file.schema_arrow), 64)
    for batch in file.iter_batches(size, use_threads=False):
        stop = start + len(batch)
        yield range(start + 1, stop + 1), batch.columns, [array(r[start:stop]) for r in ranges]
        start = stop


def _named_ranges(file: Any) -> dict[str, range]:
    """pandas keeps an index of evenly spaced integers in a note, not in a column."""
    notes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    ranges = {
        note["name"]: range(note["start"], note["stop"], note["step"])
        for note in notes
        if isinstance(note, dict) and note["name"]
    }
    return {name: index for name, index in ranges.items() if len(index) == file.metadata.num_rows}
