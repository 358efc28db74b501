"""Ordering a square matrix's rows so that its diagonal is full.

SciPy's `maximum_bipartite_matching` takes seconds on some bases of a few thousand rows.
"""

import numpy as np

from secateur.arrays import Indices
from secateur.toolkit.kernels import kernel

from .sparse import Lines


@kernel
def rows_for_diagonal(columns: Lines) -> Indices:
    """Give each column a row of its own, by augmenting paths; or return none if that fails."""
    start, position, _ = columns
    size = len(start) - 1
    row_of, owner, seen = np.full(size, -1), np.full(size, -1), np.full(size, -1)
    unlooked, untried = start[:-1].astype(np.int64), np.empty(size, np.int64)
    path = np.empty(size, np.int64)
    for root in range(size):
        path[0], untried[root], depth, free = root, start[root], 0, -1
        while free < 0:
            if depth < 0:
                return row_of[:0]
            column = path[depth]
            while free < 0 and unlooked[column] < start[column + 1]:  # A row never becomes free.
                row = int(position[unlooked[column]])
                free = row if owner[row] < 0 else -1
                unlooked[column] += 1
            if free >= 0:
                break
            if untried[column] == start[column + 1]:
                depth -= 1
                continue
            other = owner[position[untried[column]]]
            untried[column] += 1
            if other != column and seen[other] != root:
                depth += 1
                path[depth], seen[other], untried[other] = other, root, start[other]
        for step in range(depth, -1, -1):
            column = path[step]
            owner[free] = column
            row_of[column], free = free, row_of[column]
    return row_of
