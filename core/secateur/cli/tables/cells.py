"""What each format of table provides: cells row by row, and numbers block by block."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ...arrays import Floats

#: A row's number, counted as its user would, and its cells.
Row = tuple[int, Sequence[Any]]

PARQUET, EXCEL = (".parquet", ".pq"), (".xlsx", ".xlsm")
#: About how many cells are read at a time.
CHUNK_CELLS = 100_000


class Chunk(NamedTuple):
    """Some rows: their numbers in the order of `Table.columns`, their ids, and where they are.

    `ids` is empty if the table has none.
    """

    numbers: Floats
    ids: list[str]
    rows: Sequence[int]

    def take(self, rows: slice) -> "Chunk":
        return Chunk(self.numbers[rows], self.ids[rows], self.rows[rows])


class Layout(NamedTuple):
    """The header's row and width, and the positions of the columns by what they hold."""

    header_row: int
    width: int
    numbers: list[int]
    id: int | None
    unnamed: list[int]


class Block(NamedTuple):
    """Some rows below the header. They must be used before the next block is read.

    Attributes:
        rows: Their cells, which is slow but can tell what is wrong with one.
        plain: Converts them all at once, given what finds the decimal mark. It returns None, or
            has NaN in the numbers, if a cell needs a closer look.
    """

    rows: Iterable[Row]
    plain: Callable[[Callable[[], str]], Chunk | None] = lambda mark: None


class Reading:
    """One way to read a file: one of its sheets, or with one separator."""

    def rows(self) -> Generator[Row, None, None]:
        """Yield the rows that are not empty."""
        raise NotImplementedError

    def blocks(self, layout: Layout) -> Iterator[Block]:
        """Yield those below the header again."""
        yield Block(row for row in self.rows() if row[0] > layout.header_row)


def library(module: str) -> Any:
    """Import the library for a format, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        package = module.partition(".")[0]
        raise ModuleNotFoundError(f"this kind of table needs: pip install {package}") from None


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def text_of(cell: Any) -> str:
    """Read a cell as a heading or an id."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell).strip()


def in_lists(rows: Iterable[Any], size: int) -> Iterator[list[Any]]:
    """Gather rows into lists of this size, the last perhaps shorter."""
    rest = iter(rows)
    return iter(lambda: list(islice(rest, size)), [])


@contextmanager
def unreadable(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A damaged file can fail anywhere in these libraries.
        raise ValueError(f"{path} cannot be read as {kind}: {error}") from None
