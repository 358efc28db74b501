"""Finding a table's header: its sheet or separator, and its row below any titles."""

from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from ...loading import file_format
from ...messages import choices
from .cells import EXCEL, PARQUET, Reading, text_of
from .delimited import Delimited, StrayQuote
from .excel import sheets
from .names import Names
from .parquet import Parquet

#: How many filled rows are searched for the header.
TITLE_ROWS = 30
#: A row with this many known names is no title, so other separators need not be tried further.
BEYOND_DOUBT = 100


class Header(NamedTuple):
    """How to read a table, its header, and the decimal mark that such files usually have."""

    reading: Reading
    row: int
    headings: list[str]
    usual_mark: str


class _Candidate(NamedTuple):
    #: How many cells are known names, id headings and words, and whether there are several cells.
    score: tuple[int, int, int, bool]
    row: int
    headings: list[str]


def find_header(path: Path, names: Names, ids: Names, sheet: str | None) -> Header:
    """Return the first row that is mostly `names` and `ids`, or else the one with most names."""
    ways, is_workbook = _readings(path), file_format(path) in EXCEL
    if sheet is not None and is_workbook:
        if sheet not in ways:
            raise ValueError(f"{path} has no sheet {sheet!r}: {choices(sheet, ways)}")
        ways = {sheet: ways[sheet]}
    best: dict[str, _Candidate] = {}
    with ExitStack() as stack:
        searches = [stack.enter_context(closing(_candidates(r, names, ids))) for r in ways.values()]
        for candidates in zip_longest(*searches):
            for way, candidate in zip(ways, candidates, strict=True):
                if candidate and (way not in best or candidate.score > best[way].score):
                    best[way] = candidate
            if not is_workbook and any(one.score[0] >= BEYOND_DOUBT for one in best.values()):
                break
    if not best:
        raise ValueError(f"{path} is empty, or begins with a stray quote")
    if is_workbook and len(fitting := [way for way in best if best[way].score[0]]) > 1:
        raise ValueError(
            f"{path}: the sheets {' and '.join(map(repr, fitting))} could each be meant: "
            "choose one with --sheet"
        )
    way = max(best, key=lambda way: best[way].score)
    _, row, headings = best[way]
    if way == "," and len(headings) == 1:  # Nothing to separate, so a comma is part of a number.
        return Header(ways.get(";", ways[way]), row, headings, ".")
    return Header(ways[way], row, headings, "," if way == ";" else ".")


def _readings(path: Path) -> dict[str, Reading]:
    """Return the ways to read a file: one for each sheet, or for each separator."""
    path.open("rb").close()  # The operating system names the cause best.
    if not path.is_file():
        raise ValueError(f"{path} must be an ordinary file, as it is read more than once")
    ending = file_format(path)
    if ending in PARQUET:
        return {"": Parquet(path)}
    if ending in EXCEL:
        return sheets(path)
    if ending in (".xls", ".xlsb", ".ods"):
        raise ValueError(f"{path}: save it as .xlsx or .csv, as {ending} files are not read")
    return {separator: Delimited(path, separator) for separator in ",;\t|"}


def _candidates(reading: Reading, names: Names, ids: Names) -> Generator[_Candidate, None, None]:
    """Yield the first rows, up to one that is mostly known names."""
    # Under the wrong separator, a sound quote can look stray.
    with closing(reading.rows()) as rows, suppress(StrayQuote):
        for row, cells in islice(rows, TITLE_ROWS):
            headings = list(map(text_of, cells))
            filled = list(filter(None, headings))
            unknown = [heading for heading in filled if not names.matches(heading)]
            known = len(filled) - len(unknown)
            words = sum(any(map(str.isalpha, heading)) for heading in filled)
            naming = known and sum(bool(ids.matches(heading)) for heading in unknown)
            yield _Candidate((known, naming, words, len(headings) > 1), row, headings)
            if 2 * (known + naming) > len(filled) > 1:
                return
