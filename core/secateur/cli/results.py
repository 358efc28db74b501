"""The columns of a table of results, and a batch of answers as its cells."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Array
from ..contracts.solution import Batch
from ..problems.base import Problem
from .tables.cells import CHUNK_CELLS
from .tables.writing import Columns, spelt


def columns(problem: Problem, id_column: str | None) -> Columns:
    own = ["status", "objective", *problem.reported]
    if id_column is not None:
        own.insert(0, "id" if id_column in own else id_column)
    texts = [position for position, heading in enumerate(own) if heading != "objective"]
    shown = () if problem.reported else problem.names
    names = [f"x:{name}" if name in own else name for name in shown]
    return Columns([*own, *names], texts)


def cells(problem: Problem, ids: list[str], batch: Batch) -> Iterator[Array]:
    """Yield the rows, in arrays of strings. `ids` is empty if the scenarios have none."""
    first = [*([np.array(ids, object)] if ids else []), batch.status, spelt(batch.objective)]
    if problem.reported:
        details = [
            [" ".join(map(str, getattr(one, n))) if one.has_x else "" for n in problem.reported]
            for one in batch
        ]
        yield np.column_stack([*first, np.array(details, object)])
        return
    size = CHUNK_CELLS // (problem.size + 1) or 1
    for start in range(0, len(batch), size):
        rows = slice(start, start + size)
        yield np.column_stack([*(column[rows] for column in first), spelt(batch.x[rows])])
