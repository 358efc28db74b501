"""Row and column generation, each by `follow` and by a hand-written highspy loop.

Both ways return the optimum and the number of rounds, and share the search for what to add.
"""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np
from highs_loop import add_columns, add_rows, answer, open_highs
from scipy import sparse

import secateur as sc
from secateur import generate

BOX, AT_ONCE = 10.0, 10


class RowTask(NamedTuple):
    """Maximise `cost @ x` in a box. `separate(x)` gives rows, at most 1 each, that x breaks."""

    title: str
    cost: np.ndarray
    separate: Callable
    tolerance: float = 2e-6

    def _master(self, A):
        return sc.LinearProblem(self.cost, A, row_upper=1, lower=-BOX, upper=BOX, sense="max")

    def by_follow(self, kind):
        A = self.separate(BOX * np.sign(self.cost))
        solver = kind(self._master(A))
        for rounds in count(1):
            solution = solver.solve()
            if not len(rows := self.separate(solution.x)):
                return solution.objective, rounds
            A = np.vstack([A, rows])
            solver.follow(self._master(A))

    def by_hand(self, **options):
        highs = open_highs(self._master(self.separate(BOX * np.sign(self.cost))), **options)
        for rounds in count(1):
            objective, x = answer(highs)
            if not len(rows := self.separate(x)):
                return objective, rounds
            add_rows(highs, rows, np.full(len(rows), -np.inf), np.ones(len(rows)))


class ColumnTask(NamedTuple):
    """Improve on `start`. `price(duals)` gives columns that would, each as a row, and costs."""

    title: str
    start: sc.LinearProblem
    price: Callable
    tolerance: float = 2e-6

    def by_follow(self, kind):
        solver, A, data = kind(self.start), self.start.A.toarray(), self.start.defaults
        cost = data.cost
        for rounds in count(1):
            solution = solver.solve()
            columns, costs = self.price(solution.duals)
            if not len(costs):
                return solution.objective, rounds
            A, cost = np.hstack([A, columns.T]), np.append(cost, costs)
            solver.follow(sc.LinearProblem(cost, A, data.row_lower, data.row_upper))

    def by_hand(self, **options):
        highs = open_highs(self.start, **options)
        for rounds in count(1):
            highs.run()
            columns, costs = self.price(np.array(highs.getSolution().row_dual))
            if not len(costs):
                return highs.getObjectiveValue(), rounds
            add_columns(highs, columns, costs)


def worst(excess):
    """Return the places of the few largest, if they are positive."""
    places = np.flatnonzero(excess > 1e-6)
    if len(places) > AT_ONCE:
        places = places[np.argpartition(-excess[places], AT_ONCE)[:AT_ONCE]]
    return places


def polytope(quick):
    rows, columns = (200, 5) if quick else (10_000, 100)
    whole = generate.dense_lp(rows, columns)
    A = whole.A.toarray() / whole.defaults.row_upper[:, None]
    title = f"{rows:,} x {columns}, {AT_ONCE} rows a round"
    return RowTask(title, whole.defaults.cost, lambda x: A[worst(A @ x - 1)])


def ellipsoid(quick):
    """Kelley's cutting planes, until the point is within 0.01% of an ellipsoid."""
    size, random = 3 if quick else 15, np.random.default_rng(0)
    shape = random.standard_normal((2 * size, size))
    shape = shape.T @ shape

    def separate(x):
        norm = np.sqrt(x @ shape @ x)
        return (shape @ x / norm)[None] if norm > 1 + 1e-4 else np.empty((0, size))

    title = f"Cutting planes in {size} variables, one a round"
    return RowTask(title, random.standard_normal(size), separate, 1e-4)


def crews(quick):
    flights, pairings = (16, 200) if quick else (200, 30_000)
    whole = generate.crew_pairing(flights, pairings)
    pool, cost = sparse.csr_array(whole.A.T), whole.defaults.cost

    def price(duals):
        best = worst(pool @ duals / cost - 1)
        return pool[best].toarray(), cost[best]

    start = sc.LinearProblem(cost[pairings:], np.eye(flights), 1, 1)
    return ColumnTask(f"{flights} flights, {AT_ONCE} pairings a round", start, price)


def cutting_stock(quick):
    """Gilmore and Gomory's method: the best pattern for a roll is a knapsack's answer."""
    size, roll, random = 5 if quick else 80, 1000, np.random.default_rng(0)
    widths = random.choice(np.arange(roll // 10, roll // 2), size, replace=False)
    step = widths.min()

    def price(duals):
        worth, last = np.zeros(2 * roll + 1), np.zeros(2 * roll + 1, int)
        worth[:roll] = -np.inf  # Place roll + w stands for a roll of width w.
        for first in range(roll + step, 2 * roll + 1, step):
            places = np.arange(first, min(first + step, 2 * roll + 1))
            options = worth[places[:, None] - widths] + duals
            worth[places], last[places] = options.max(axis=1), options.argmax(axis=1)
        pattern, place = np.zeros((1, size)), 2 * roll
        while place >= roll + step:
            pattern[0, last[place]] += 1
            place -= widths[last[place]]
        found = int(worth[-1] > 1 + 1e-6)
        return pattern[:found], np.ones(found)

    start = sc.LinearProblem(np.ones(size), np.diag(roll // widths), random.integers(5, 50, size))
    return ColumnTask(f"Cutting stock, {size} widths, one pattern a round", start, price)
