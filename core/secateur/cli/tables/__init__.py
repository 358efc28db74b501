"""Tables of numbers as people save them, in CSV, Parquet or Excel files; and tables of results."""

import argparse
from typing import Any

from ...forecasts.dates import ORDERS
from .cells import Chunk
from .names import Names
from .table import Table

__all__ = ["Chunk", "Names", "Table", "add_arguments", "options_from"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that a `Table` may ask for. `options_from` gives them as its arguments."""
    parser.add_argument("--id", metavar="COLUMN", help="the column that names the rows")
    parser.add_argument("--sheet", help="the sheet of a workbook, where several would do")
    parser.add_argument("--decimal", choices=".,", help="the decimal mark, where it is in doubt")
    parser.add_argument("--dates", choices=ORDERS, help="how to read 01/02/2024 among features")


def options_from(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("id", "sheet", "decimal", "dates")}
