"""The warm state for one travelling-salesman problem."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from time import perf_counter
from typing import NamedTuple

import numpy as np
from scipy import sparse

import secateur as sc
from secateur import Status
from secateur.arrays import Floats, Indices, Mask
from secateur.toolkit.kernels import cost_unit
from secateur.toolkit.mip import capped
from secateur_highs import Model

from .subtours import broken_subtours, subtour_rows

#: A first search admits this many edges per city, those of least reduced cost.
EDGES_PER_CITY = 2.0
#: Costs within this share of the least one have most of their size in common.
SHARED = 1e-2
#: Options that would end a search before its proof.
_INEXACT = {"mip_rel_gap", "mip_abs_gap", "objective_bound", "objective_target"}
_SEARCH_OPTIONS = {
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 1e-7,
    "mip_detect_symmetry": False,
    "mip_allow_restart": False,
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
}


class Evidence(NamedTuple):
    """The subtour rows, as sets of cities, that an answer rests on and that it breaks."""

    needed: Mask
    broken: Mask


class Relaxation:
    """The LP with two edges at each city and some subtour rows."""

    def __init__(self, problem: sc.Tour, options: dict[str, object]) -> None:
        self._problem, self._options = problem, options
        self._ends = problem.first, problem.second
        self._lp = Model({"presolve": "off"} | options)
        edges = np.tile(np.arange(problem.size), 2)
        self._degrees = sparse.csr_array((np.ones(len(edges)), (np.concatenate(self._ends), edges)))
        self.reset()

    def reset(self) -> None:
        """Drop every subtour row."""
        A, size, two = self._degrees, self._problem.size, np.full(self._problem.cities, 2.0)
        self._lp.load((A.indptr, A.indices, A.data), (np.zeros(size), np.ones(size)), (two, two))
        self.sets: Mask = np.empty((0, self._problem.cities), dtype=bool)

    def add(self, sets: Mask) -> None:
        """Add the rows of these sets of cities."""
        if len(sets):
            *by_row, upper = subtour_rows(sets, *self._ends)
            self._lp.add_rows(by_row, np.full(len(sets), -np.inf), upper)
            self.sets = np.concatenate((self.sets, sets))

    def solve(self, cost: Floats, deadline: float) -> sc.Solution:
        """Solve the LP; and, if that breaks no subtour row but is fractional, the MIP."""
        least, shifted = cost.min(), cost
        # Every tour has as many edges, so a part that they share only hides their differences.
        if np.count_nonzero(cost < least + SHARED * abs(least)) >= self._problem.cities:
            shifted = cost - least
        scaled = shifted / cost_unit(shifted)
        penalties = capped(scaled, 1.0, 0.0, 1.0)
        if penalties and np.count_nonzero(scaled <= penalties.cost) >= self._problem.cities:
            solution = self._solve(cost, penalties.cost, deadline)
            if not (solution.has_x and penalties.paid(solution.x)):
                return solution
        return self._solve(cost, scaled, deadline)

    def _solve(self, cost: Floats, scaled: Floats, deadline: float) -> sc.Solution:
        lp, cities = self._lp, self._problem.cities
        lp.set_cost(scaled)
        status = lp.run(deadline - perf_counter())
        work = lp.iterations * lp.rows
        if status is not Status.OPTIMAL:
            return sc.Solution(Status.LIMIT if status is Status.LIMIT else Status.FAILED, work=work)
        found = lp.highs.getSolution()
        x, needed = np.fromiter(found.col_value, float), np.array(found.row_dual)[cities:] != 0
        broken = broken_subtours(x, *self._ends, cities)
        if np.abs(x - x.round()).max() < 1e-7:
            x = x.round() + 0.0
        elif not len(broken):
            whole = self._search(scaled, x, np.fromiter(found.col_dual, float), deadline)
            if isinstance(whole, Status):
                return sc.Solution(whole, work=work)
            x = whole
            broken = broken_subtours(x, *self._ends, cities)
        objective = float(cost @ x)
        details = {} if len(broken) else {"route": lambda: self._problem.route(x)}
        evidence = Evidence(self.sets[needed], broken)
        return sc.Solution(
            Status.OPTIMAL, objective, x.copy(), work, evidence, bound=objective, **details
        )

    def _search(
        self, cost: Floats, relaxed: Floats, reduced: Floats, deadline: float
    ) -> Floats | Status:
        """Solve the MIP, with the edges fixed that the LP's reduced costs prove cannot change."""
        start, edge, value, upper = subtour_rows(self.sets, *self._ends)
        subtours = sparse.csr_array((value, edge, start), (len(upper), len(cost)))
        A = sparse.vstack((self._degrees, subtours), format="csc")
        two = np.full(self._problem.cities, 2.0)
        sides = np.r_[two, np.full(len(upper), -np.inf)], np.r_[two, upper]
        price, count = np.abs(reduced), int(EDGES_PER_CITY * len(two))
        allowance = np.sort(price)[min(count, len(price) - 1)]
        while True:
            free = price <= allowance + 1e-7
            x = np.where(free, 0.0, relaxed.round())
            part, taken, size = A[:, free].tocsr(), A @ x, int(free.sum())
            mip = Model(_SEARCH_OPTIONS | self._options)
            bounds, shifted = (np.zeros(size), np.ones(size)), (sides[0] - taken, sides[1] - taken)
            mip.load((part.indptr, part.indices, part.data), bounds, shifted, np.ones(size, bool))
            mip.set_cost(cost[free])
            status = mip.run(deadline - perf_counter())
            if status is Status.INFEASIBLE and not free.all():
                allowance = np.sort(price)[min(2 * size, len(price) - 1)]
                continue
            if status is not Status.OPTIMAL:
                return Status.LIMIT if status is Status.LIMIT else Status.FAILED
            x[free] = np.round(mip.highs.getSolution().col_value) + 0.0
            gap = cost @ (x - relaxed)
            if not (price[~free] < gap).any():  # Changing a fixed edge costs its price at least.
                return x
            allowance = gap


@dataclass
class Restricted:
    """A memory's scratch: the relaxation with the first `included` kept rows of one epoch."""

    relaxation: Relaxation
    epoch: int
    included: int = 0


class Tours:
    """Full and restricted solves. Element i is the row of the cities in `arrays["subtours"][i]`."""

    def __init__(self, problem: sc.Tour, settings: sc.Settings) -> None:
        self._problem, self._options = problem, dict(settings.options)
        if "time_limit" in self._options:
            raise ValueError("a tour takes many runs, so pass time_limit= to the solver itself")
        for name in self._options.keys() & _INEXACT:
            raise ValueError(f"tours are solved exactly, so {name!r} cannot be among the options")
        self._full = Relaxation(problem, self._options)
        # Compile the kernels now, not within a time limit.
        ends, zeros = (problem.first, problem.second), np.zeros(problem.size)
        subtour_rows(broken_subtours(zeros, *ends, problem.cities)[:0], *ends)
        cost_unit(problem.parameter("cost").default)

    def solve(self, cost: Floats, memory: sc.Memory | None, time_limit: float) -> sc.Solution:
        """Add rows until none is broken, starting from those that this example needed before."""
        deadline, relaxation, work = perf_counter() + time_limit, self._full, 0
        bound = -inf
        relaxation.reset()
        if memory is not None:
            relaxation.add(self._proper(self._known(memory)))
        while True:
            solution = relaxation.solve(cost, deadline)
            solution.work = work = work + solution.work
            if solution.evidence is None:
                solution.details["bound"] = bound
                return solution
            bound = solution.objective
            if not len(solution.evidence.broken):
                # If the LP was fractional, rows that are slack in it may be needed too.
                solution.evidence = solution.evidence._replace(needed=relaxation.sets)
                if memory is not None:
                    memory.arrays["subtours"] = relaxation.sets[-self._problem.cities :]
                return solution
            relaxation.add(solution.evidence.broken)

    def solve_restricted(self, cost: Floats, memory: sc.Memory, time_limit: float) -> sc.Solution:
        """Solve with the kept rows alone."""
        restricted = memory.scratch_of(Restricted)
        if restricted is None or restricted.epoch != memory.epoch:
            relaxation = Relaxation(self._problem, self._options)
            restricted = memory.scratch = Restricted(relaxation, memory.epoch)
        known, new = self._known(memory), memory.kept[restricted.included :]
        restricted.relaxation.add(self._proper(known[new[new < len(known)]]))
        restricted.included = len(memory.kept)
        return restricted.relaxation.solve(cost, perf_counter() + time_limit)

    def number(self, sets: Iterable[Mask], memory: sc.Memory) -> Indices:
        """Return the elements that stand for these sets. New ones reuse forgotten numbers."""
        known = self._known(memory)
        kept = memory.kept[memory.kept < len(known)]
        numbers = dict(zip(map(np.ndarray.tobytes, known[kept]), kept.tolist(), strict=True))
        taken, elements, candidate = set(memory.kept.tolist()), [], 0
        for cities in sets:
            if cities.tobytes() not in numbers:
                while candidate in taken:
                    candidate += 1
                if candidate >= len(known):
                    known = np.pad(known, ((0, candidate + 16), (0, 0)))
                known[candidate], numbers[cities.tobytes()] = cities, candidate
                taken.add(candidate)
            elements.append(numbers[cities.tobytes()])
        memory.arrays["subtours"] = known
        return np.array(elements, dtype=np.int64)

    def _known(self, memory: sc.Memory) -> Mask:
        sets, cities = memory.arrays.get("subtours"), self._problem.cities
        if sets is None or sets.dtype != bool or sets.shape[1:] != (cities,):
            return np.empty((0, cities), dtype=bool)
        return sets

    @staticmethod
    def _proper(sets: Mask) -> Mask:
        """Leave out the empty and the full set. Every other gives a row that all tours obey."""
        return sets[sets.any(axis=1) & ~sets.all(axis=1)]
