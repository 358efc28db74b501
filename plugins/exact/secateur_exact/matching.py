"""Recognising an assignment or a bipartite matching, and solving it with SciPy.

Rows are nodes and columns are edges. The matrix is totally unimodular, so the answer is the same
with and without integrality.
"""

from typing import NamedTuple

import numpy as np

import secateur as sc
from secateur.arrays import Floats, Indices, Mask
from secateur.problems.linear import LinearData

#: SciPy's algorithm is dense. It gets no table with more cells than this for each edge.
CELLS_PER_EDGE, ALWAYS_CELLS = 50, 10_000
#: One run cannot be interrupted, and takes up to a few seconds at this many cells.
MAX_CELLS = 4_000_000
#: Under a time limit, the steps (cells x rows) of the worst case allowed for each second.
STEPS_PER_SECOND = 1e9
#: Tables are filled for this many cells at a time, which stay in the processor's cache.
CELLS_AT_ONCE = 32_768


class Table(NamedTuple):
    """Where each edge stands in a table whose rows are the smaller, or the required, side."""

    shape: tuple[int, int]
    cells: Indices
    required: bool
    """Whether every row of the table must be matched."""


def offer(problem: sc.LinearProblem) -> sc.Offer | None:
    table = _recognise(problem)
    if table is None:
        return None
    kind = "an assignment" if table.required else "a bipartite matching"
    return sc.Offer(
        60,
        "it is {} of {} to {}, which augmenting paths solve".format(kind, *table.shape),
        lambda: Matching(problem, table),
        work="table cells",
        outlook=sc.Outlook.NO_GAIN,
        partial=True,
    )


def _recognise(problem: sc.LinearProblem) -> Table | None:
    A, data = problem.A, problem.defaults
    if not problem.size or A.nnz != 2 * problem.size or (A.data != 1).any():
        return None
    by_column, required = A.tocsc(), data.row_lower == 1
    if not (
        (np.diff(by_column.indptr) == 2).all()
        and (data.lower == 0).all()
        and (data.upper >= 1).all()
        and (data.row_upper == 1).all()
        and (required | (data.row_lower <= 0)).all()
    ):
        return None
    ends = by_column.indices.reshape(-1, 2).astype(np.int64)
    left = _left_side(ends, required)
    if left is None:
        return None
    used = required | (np.diff(A.indptr) > 0)
    left, right = left & used, ~left & used
    if not required.any() and left.sum() > right.sum():
        left, right = right, left
    rows, columns = int(left.sum()), int(right.sum())
    largest = min(max(CELLS_PER_EDGE * problem.size, ALWAYS_CELLS), MAX_CELLS)
    if rows > columns or rows * columns > largest:
        return None
    # SciPy matches every row. With equal sides, that matches every column too.
    if required.any() and (not required[left].all() or (required[right].any() and rows < columns)):
        return None
    position = np.where(left, left.cumsum(), right.cumsum()) - 1
    cells = np.where(left, position * columns, position)[ends].sum(axis=1)
    if len(np.unique(cells)) < len(cells):  # Parallel edges.
        return None
    return Table((rows, columns), cells, bool(required.any()))


def _left_side(ends: Indices, required: Mask) -> Mask | None:
    """Split the nodes in two, with required ones on the left if possible; None on an odd cycle."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    # Double each node, and cross each edge: the copies stay apart just if the graph is bipartite.
    nodes, (a, b) = len(required), ends.T
    crossed = np.r_[a, b], np.r_[b, a] + nodes
    graph = sparse.coo_matrix((np.ones(2 * len(a)), crossed), shape=(2 * nodes, 2 * nodes))
    count, labels = connected_components(graph, directed=False)
    own, opposite = labels[:nodes], labels[nodes:]
    if (own == opposite).any():
        return None
    optional = np.bincount(own[~required], minlength=count) > 0
    return np.where(optional[own] == optional[opposite], own < opposite, optional[opposite])


class Matching:
    """Solves instances that differ in their costs."""

    def __init__(self, problem: sc.LinearProblem, table: Table) -> None:
        from scipy.optimize import linear_sum_assignment

        self._assign, self._table = linear_sum_assignment, table
        self._sign, self._defaults = problem.sign, problem.defaults
        rows, columns = table.shape
        self._row_starts = np.arange(rows) * columns
        self._edge_at = np.zeros(rows * columns, dtype=np.int64)
        self._edge_at[table.cells] = np.arange(problem.size)
        self._in_order = np.array_equal(table.cells, np.arange(rows * columns))
        self._no_edge = np.inf if table.required else 0.0

    def solve(self, data: LinearData, x: Floats, time_limit: float) -> int | None:
        limits = zip(data.limits, self._defaults.limits, strict=True)
        if not all(given is default or (given == default).all() for given, default in limits):
            return None
        cells = len(self._edge_at)
        if cells * len(self._row_starts) > time_limit * STEPS_PER_SECOND:
            return None
        costs = data.cost if data.cost.ndim > 1 else np.broadcast_to(data.cost, x.shape)
        step = max(CELLS_AT_ONCE // cells, 1)
        try:
            for first in range(0, len(x), step):
                self._match(costs[first : first + step], x[first : first + step])
        except ValueError:  # Infeasible. A general solver can also say why.
            return None
        return cells * len(x)

    def _match(self, costs: Floats, x: Floats) -> None:
        table, assign = self._table, self._assign
        tables = costs * self._sign
        if not table.required:  # A pair that costs nothing stands for two unmatched nodes.
            np.minimum(tables, 0.0, out=tables)
        if not self._in_order:
            edges = tables
            tables = np.full((len(x), len(self._edge_at)), self._no_edge)
            tables[:, table.cells] = edges
        chosen = self._row_starts + [assign(one)[1] for one in tables.reshape(-1, *table.shape)]
        instance, row = (tables[np.arange(len(x))[:, None], chosen] < self._no_edge).nonzero()
        x[instance, self._edge_at[chosen[instance, row]]] = 1.0
