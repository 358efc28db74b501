"""Full, restricted and certified greedy solves of one problem."""

from math import inf
from time import perf_counter
from typing import Any

import numpy as np

import secateur as sc
from secateur.arrays import Floats, Indices
from secateur.problems.parameters import Values
from secateur.toolkit.interrupts import held_interrupts

from .function import Evaluations
from .greedy import Served, first_gains, lazy_greedy
from .rows import Rows

#: Bounds are raised by this factor, so that rounding cannot put one below its gain.
MARGIN = 1 + 1e-9
#: Remembered gains are computed anew once weights have drifted apart by this factor.
MAX_SPREAD = 1.5
#: A proof first looks at the items that might gain this share of the restricted answer's least.
RIVAL_SHARE = 0.9


class Selector:
    """The warm state: what each item alone gained on the problem's own matrix, and the weights."""

    def __init__(self, problem: sc.Coverage | sc.FacilityLocation | sc.Submodular) -> None:
        self._problem = problem
        self._all_items = np.arange(problem.size)
        self._reference: tuple[Floats, Floats] | None = None
        compiled = not isinstance(problem, sc.Submodular)
        self._clock_is_cold = compiled
        self._first_gains = first_gains if compiled else first_gains.py_func
        self._greedy = lazy_greedy if compiled else lazy_greedy.py_func

    def solve(self, values: Values, items: Indices | None, time_limit: float) -> sc.Solution:
        """Run greedy on some items, or on all if `items` is None."""
        deadline = perf_counter() + time_limit
        progress = self._begin(values)
        if items is None:
            items, (bounds, work) = self._all_items, self._bounds(progress, values)
        else:
            items = np.sort(items)
            bounds, work = self._first_gains(progress, items) * MARGIN, len(items)
        return self._run(progress, items, bounds, deadline, work)

    def certify(self, values: Values, answer: sc.Solution, time_limit: float) -> sc.Solution:
        """Return what greedy on all items would: `answer` itself if it is that.

        An item that alone gains less than every pick could not have been picked. So greedy on
        the rivals of the answer's least pick is exact, if it too stays above all the others.
        """
        deadline = perf_counter() + time_limit
        progress = self._begin(values)
        bounds, work = self._bounds(progress, values)
        floor = RIVAL_SHARE * self._least_gain(answer)
        while True:
            rivals = np.flatnonzero(bounds >= floor)
            proved = self._run(progress, rivals, bounds[rivals], deadline, work)
            if self._least_gain(proved) >= floor or proved.status is sc.Status.LIMIT:
                break
            progress, work, floor = self._begin(values), proved.work, 0.0
        if proved.status is not answer.status or not np.array_equal(proved.order, answer.order):
            return proved
        answer.work += proved.work
        return answer

    def _least_gain(self, solution: sc.Solution) -> float:
        """Return the least that a pick gained; zero unless the whole budget was spent."""
        gains = solution.gains
        return float(gains.min()) if 0 < len(gains) == self._problem.budget else 0.0

    def _begin(self, values: Values) -> Served | Evaluations:
        problem = self._problem
        if isinstance(problem, sc.Submodular):
            return Evaluations(problem, values)
        weights, covering = values["weights"], isinstance(problem, sc.Coverage)
        level = weights.copy() if covering else np.zeros(len(weights))
        return Served(Rows.of(values[problem.matrix_name]), covering, weights, level)

    def _bounds(self, progress: Served | Evaluations, values: Values) -> tuple[Floats, int]:
        """Bound what each item gains alone, and count the evaluations that it took.

        That gain is linear in the weights. So while only they change, the matrix need not be
        read: no gain has grown by more than the weight that grew most.
        """
        problem = self._problem
        own_matrix = not isinstance(problem, sc.Submodular) and (
            values[problem.matrix_name] is problem.parameter(problem.matrix_name).default
        )
        if own_matrix and self._reference is not None:
            weights, bounds = self._reference
            with np.errstate(all="ignore"):  # Zero before and after gives NaN, which is skipped.
                growth = values["weights"] / weights
            most = np.fmax.reduce(growth, initial=0.0)
            if most <= MAX_SPREAD * np.fmin.reduce(growth, initial=np.inf) < np.inf:
                return bounds * most, 0
        bounds = self._first_gains(progress, self._all_items) * MARGIN
        if own_matrix:
            self._reference = values["weights"].copy(), bounds
        return bounds, problem.size

    def _run(
        self, progress: Any, items: Indices, bounds: Floats, deadline: float, work: int
    ) -> sc.Solution:
        problem = self._problem
        arguments = progress, items, bounds, problem.budget, deadline
        if deadline < inf and self._clock_is_cold:
            with held_interrupts():  # Numba compiles a kernel's look at the clock on first use.
                order, gains, evaluations = self._greedy(*arguments)
            self._clock_is_cold = False
        else:
            order, gains, evaluations = self._greedy(*arguments)

        def x() -> Floats:
            return np.bincount(order, minlength=problem.size).astype(np.float64)

        finished = len(order) == min(problem.budget, len(items))
        return sc.Solution(
            sc.Status.APPROXIMATE if finished else sc.Status.LIMIT,
            progress.value if isinstance(progress, Evaluations) else float(gains.sum()),
            x,
            work + evaluations,
            order=order,
            gains=gains,
            items=lambda: [problem.labels[item] for item in order],
        )
