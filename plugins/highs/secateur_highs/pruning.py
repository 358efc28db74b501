"""The three pruning hooks for LPs.

The universe is the columns, then the rows. A solution needs those whose place (basic, at the
lower bound, at the upper) differs from that in the latest basis, `memory.arrays["basis"]`.
"""

from functools import cache, partial
from math import inf
from time import perf_counter

import numpy as np

import secateur as sc
from secateur import Status
from secateur.arrays import NO_ELEMENTS, Floats, Indices, read_only
from secateur.problems.linear import LinearData
from secateur.problems.parameters import Values
from secateur.toolkit.kernels import inner

from .bases import Bases
from .centre import Centre
from .full import FullSolver, dual_details
from .meter import ELIMINATION, PROOF, SMALL_ITERATION, SMALL_RUN
from .model import AT_LOWER, AT_UPPER, BASIC, Model, Refused, floats
from .optimality import Products
from .proof import Evidence, Proof
from .screening import screen
from .small import OPTIONS, SIMPLEX_ONLY, SmallLp, TooDense, take_basis
from .sparse import Lines
from .strategy import Strategy
from .unbounded import KNOWN_RAY

#: Growing a first basis from nothing is given up at this multiple of the short dimension.
GROWTH_LIMIT = 20
#: A cold solve is quicker than such growth below this size, or with as few entries in a column as
#: a network has.
GROWTH_FROM, NETWORK_ENTRIES = 25_000, 3
#: With more rows and columns than this, a batch saves little over its instances one by one.
MAX_SCREENED = 2000

_SCREENED = np.array([Status.FAILED, Status.OPTIMAL], dtype=object)


class LpPruning:
    """Restricted solves of one LP, and their proofs."""

    def __init__(self, problem: sc.LinearProblem, full: FullSolver, lopsided: bool) -> None:
        self._problem, self._full, self._lopsided = problem, full, lopsided
        self._m, self._n = m, n = problem.A.shape
        self._sign = problem.sign
        self._rows = Products.of(Lines.of(problem.A), n)
        self._columns = Products.of(Lines.of(problem.A.tocsc()), m)
        self._charge = full.meter.charge
        self._defaults = problem.defaults
        self._default_limits = _stack_limits(self._defaults)
        self._proof = Proof(self._rows, self._columns, self._default_limits, full.rays)
        self._short_side = np.arange(n) if n < m else np.arange(n, n + m)
        network = m < n and problem.A.nnz < NETWORK_ENTRIES * n
        self._grows = lopsided and full.size >= GROWTH_FROM and not network
        self._growing = False
        self._centre = Centre(n)
        self._round = -1
        self._dense_until = 0
        self._new_model = partial(
            Model, OPTIONS | full.options | SIMPLEX_ONLY, Strategy(4 * min(m, n))
        )

    def _limits(self, data: LinearData) -> Floats:
        """Return the lower and upper limits of all variables: the same array while unchanged."""
        return self._default_limits if data.same_limits(self._defaults) else _stack_limits(data)

    def solve(self, values: Values, memory: sc.Memory, time_limit: float) -> sc.Solution:
        if memory.scratch is None and not self._has_basis(memory):
            if not self._grows:
                return sc.Solution(Status.FAILED)
            self._reset_basis(memory)
            self._growing = True
        data = self._problem.data(values)
        try:
            return self._solve(memory.scratch or self._compile(memory), data, memory, time_limit)
        except (TooDense, Refused):  # Elimination can also blow numbers up.
            self._dense_until = 4 * memory.round
            return self._solve(self._compile(memory, False), data, memory, time_limit)

    def _has_basis(self, memory: sc.Memory) -> bool:
        places = memory.arrays.get("basis")
        return (
            places is not None
            and places.shape == (self._n + self._m,)
            and places.dtype == np.int8
            and bool(places.view(np.uint8).max(initial=0) <= AT_UPPER)
        )

    def _compile(self, memory: sc.Memory, eliminate: bool = True) -> SmallLp:
        """Build the small LP around the latest basis."""
        eliminate &= not self._growing and memory.round >= self._dense_until
        always = self._short_side if self._lopsided else NO_ELEMENTS
        rows, columns = self._rows.lines, self._columns.lines
        self._charge(ELIMINATION, self._full.size)
        memory.scratch = SmallLp(rows, columns, memory, eliminate, always, self._new_model)
        return memory.scratch

    def _solve(
        self, small: SmallLp, data: LinearData, memory: sc.Memory, time_limit: float
    ) -> sc.Solution:
        first_try, self._round = memory.round != self._round, memory.round
        limits = self._limits(data)
        steady = first_try and limits is self._default_limits
        if small.epoch != memory.epoch:
            small.overlook_forgetting(memory)
        if small.epoch != memory.epoch or (steady and self._centre.review_due(memory.round)):
            deadline = perf_counter() + time_limit
            small = self._rebuild(small, memory, steady and self._centre.nearer, time_limit / 2)
            time_limit = deadline - perf_counter()
        small.update(memory.kept, limits)
        cost, y = np.empty(self._n), np.zeros(self._m)
        unit, stays = small.price(data.cost, self._sign, cost, y)
        self._charge(PROOF, self._full.size)
        x = small.x.copy() if stays and small.vertex_feasible else small.recall(cost, y)
        ran, work = x is None, 0
        if x is None:
            if limits is self._default_limits and self._full.rays.unbounded(cost):
                return sc.Solution(Status.UNBOUNDED, evidence=KNOWN_RAY)
            if steady:  # A repair carries on from where the last run ended.
                self._centre.add(cost)
                if self._centre.nearer:
                    small.go_home()
            status, work = small.run(time_limit)
            self._charge(SMALL_RUN, small.size)
            self._charge(SMALL_ITERATION, small.size, work)
            if status is not Status.OPTIMAL:
                # An unbounded run ends at a feasible point; an infeasible one keeps the old duals.
                x = small.expand(cost, y) if status is Status.UNBOUNDED else small.x
                return sc.Solution(status, work=work, evidence=Evidence(cost, x, y, limits, ran))
            x = small.expand(cost, y)
        return sc.Solution(
            Status.OPTIMAL,
            inner(cost, x) * unit + float(data.offset),
            x,
            work,
            Evidence(cost, x, y, limits, ran),
            **dual_details(self._problem, cost, unit, y.view),
        )

    def screen(self, instances: sc.Instances, memory: sc.Memory) -> sc.Batch | None:
        """Answer the instances for which a known basis is optimal."""
        small, problem, count = memory.scratch, self._problem, len(instances)
        if small is None or self._n + self._m > MAX_SCREENED:
            return None
        data = problem.data(instances.merged())
        costs, x = np.empty((count, self._n)), np.empty((count, self._n))
        units, y = np.empty(count), np.zeros((count, self._m))
        limits = self._limits(data)
        limits = limits if limits.ndim == 3 else limits[None]
        raw_costs = read_only(np.ascontiguousarray(np.atleast_2d(data.cost)))
        known = small.factors, small.places, small.moving, small.bounded, small.bases
        filled = costs, units, x, y
        proved = screen(*known, self._rows, self._columns, raw_costs, self._sign, limits, *filled)
        x[~proved] = np.nan
        objective = np.einsum("ij,ij->i", costs, x) * units + data.offset
        objective[~proved] = np.nan

        def solution(i: int) -> sc.Solution:
            if not proved[i]:
                return sc.Solution(Status.FAILED)
            details = dual_details(problem, costs[i], units[i], y[i].view)
            return sc.Solution(Status.OPTIMAL, float(objective[i]), x[i].copy(), **details)

        return sc.Batch(_SCREENED[proved.view(np.int8)], objective, x, solution=solution)

    def _rebuild(
        self, small: SmallLp, memory: sc.Memory, centred: bool, time_limit: float
    ) -> SmallLp:
        """Build the small LP anew, if `centred` around the optimum of the average cost."""
        places = memory.arrays["basis"]
        if centred:
            small.update(memory.kept[:0], self._default_limits)
            cost, y = np.empty(self._n), np.zeros(self._m)
            small.price(read_only(self._centre.cost), 1.0, cost, y)
            small.go_home()
            if small.run(time_limit)[0] is Status.OPTIMAL:
                memory.keep(small.take_basis(places, small.expand(cost, y)))
        if small.epoch == memory.epoch and np.array_equal(places, small.home):
            return small
        return self._compile(memory)

    def certify(self, solution: sc.Solution, memory: sc.Memory) -> sc.Solution | Indices:
        evidence = solution.evidence
        if evidence is KNOWN_RAY:
            return solution
        if self._growing and len(memory.kept) > GROWTH_LIMIT * len(self._short_side) + 100:
            return NO_ELEMENTS
        if solution.status is Status.OPTIMAL:
            missing = self._proof.faults(evidence, evidence.cost, evidence.y, memory)
        elif solution.status is Status.UNBOUNDED:
            missing = self._proof.blocking_rows(evidence, memory, self._growing)
        elif solution.status is Status.INFEASIBLE:
            missing = self._proof.helpful_columns(evidence, memory)
        else:
            missing = NO_ELEMENTS
        return solution if missing is None else missing

    def extract(self, values: Values, solution: sc.Solution, memory: sc.Memory) -> Indices:
        evidence = solution.evidence
        grown, self._growing = self._growing, False
        if solution.status is not Status.OPTIMAL and solution.status is not Status.UNBOUNDED:
            return NO_ELEMENTS
        if evidence is not None:
            if evidence is KNOWN_RAY or not evidence.ran:
                return NO_ELEMENTS
            changed = memory.scratch.take_basis(memory.arrays["basis"], evidence.x)
            if grown:  # This is the first reference; what led to it says little about later needs.
                memory.scratch = None
            return NO_ELEMENTS if grown else changed
        model, limits = self._full.model, self._limits(self._problem.data(values))
        x = solution.x if solution.has_x else floats(model.highs.getSolution().col_value)
        first = not memory.round or not self._has_basis(memory)
        if first:
            self._reset_basis(memory)
        places, everything = memory.arrays["basis"], np.arange(self._n + self._m)
        changed = take_basis(model, places, everything, self._rows.lines, x, limits)
        return NO_ELEMENTS if first else changed

    def _reset_basis(self, memory: sc.Memory) -> None:
        slack_basis = np.full(self._n + self._m, BASIC, dtype=np.int8)
        slack_basis[: self._n] = AT_LOWER
        memory.arrays["basis"], memory.scratch = slack_basis, None


def _stack_limits(data: LinearData) -> Floats:
    """Return the lower limits over the upper ones; for a batch, after a leading axis."""
    parts = [data.lower, data.row_lower, data.upper, data.row_upper]
    leading = max(part.shape[:-1] for part in parts)
    if leading:
        parts = [np.broadcast_to(part, (*leading, part.shape[-1])) for part in parts]
    return np.ascontiguousarray(np.concatenate(parts, axis=-1)).reshape(*leading, 2, -1)


@cache
def load_kernels() -> None:
    """Run every kernel once, so that compiling counts against no time limit or timing."""
    problem = sc.LinearProblem([-1, -1], [[1, 2], [3, 1]], row_upper=3)
    full = FullSolver(problem, sc.Settings())
    pruning, memory = LpPruning(problem, full, lopsided=False), sc.Memory(4)
    values = problem.instance({})
    pruning.extract(values, full.solve(values, None, inf), memory)
    memory.keep(np.arange(4))
    values = problem.instance({"cost": [-1, 0]})
    pruning.certify(pruning.solve(values, memory, inf), memory)
    memory.scratch.bases = Bases.none(np.ones((2, 2)))
    memory.scratch.recall(np.zeros(2), np.zeros(2))
    pruning.screen(problem.instances({"cost": [[-1, 0]]}), memory)
    memory.scratch.primal_ray()
    memory.scratch.dual_ray()
    pruning._proof.with_activities(np.zeros(2))
