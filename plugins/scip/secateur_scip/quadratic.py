"""Quadratic programs with integer variables. SCIP searches, and a QP backend checks its answer.

SCIP sees the objective as a sum of squares around the relaxation's optimum. Its absolute
tolerances then apply to what integrality costs, in a unit that is corrected once that is known.
"""

from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse

import secateur as sc
from secateur import Status
from secateur.arrays import HUGE, Floats
from secateur.problems.linear import LinearData
from secateur.toolkit.scaling import equilibrate, power_of_two
from secateur.toolkit.squares import square_root

from .model import Model

#: An answer is optimal if SCIP's bound is within this share of the objective's terms.
PROVEN = 1e-6
#: SCIP's tolerance in each search. Another follows only if the last one proved nothing.
TOLERANCES = 1e-6, 1e-8, 1e-9
_ENDED = ("optimal", "gaplimit")


class QuadraticSearch:
    """Builds a model for each instance, and starts it from the integers of the last answer."""

    def __init__(self, problem: sc.QuadraticProblem, settings: sc.Settings) -> None:
        if "limits/time" in settings.options:
            raise ValueError("pass time_limit= to the solver itself, not among its options")
        self.problem, self._settings = problem, settings
        Model(sc.LinearProblem([0])).set_options(settings.options)
        self._root = square_root(problem.sign * problem.Q)
        self._relaxed = problem.altered(integer=False)
        self._continuous = sc.Solver(self._relaxed, plugins=settings.plugins)
        self._last: Floats | None = None

    def solve(self, values: Any, memory: sc.Memory | None, time_limit: float) -> sc.Solution:
        problem, deadline = self.problem, perf_counter() + time_limit
        data, whole, sign = problem.data(values), problem.integer, problem.sign
        lower = np.where(whole, np.ceil(data.lower - 1e-9), data.lower)
        data = data._replace(
            lower=lower, upper=np.where(whole, np.floor(data.upper + 1e-9), data.upper)
        )
        relaxed = self._solve_continuous(data, deadline)
        if relaxed.status is Status.UNBOUNDED:  # Then so is the problem, if it has a point at all.
            region = sc.LinearProblem(0, problem.A, *data.limits, integer=whole)
            status = self._solver(region, deadline).solve().status
            return sc.Solution(Status.UNBOUNDED if status is Status.OPTIMAL else status)
        if relaxed.status is not Status.OPTIMAL:
            return sc.Solution(relaxed.status)
        starts = [self._completed(data, x, deadline) for x in (relaxed.x, self._last)]
        best, bound, work, ended = self._best(*starts), relaxed.objective, 0, "optimal"
        for tolerance in TOLERANCES:
            if ended not in _ENDED or self._status(data, best, bound) is not Status.FAILED:
                break
            ended, x, bound, nodes = self._search(data, relaxed, best, tolerance, deadline)
            best, work = self._best(best, self._completed(data, x, deadline + 1.0)), work + nodes
            if best is not None and (ended == "infeasible" or self._refutes(data, best, bound)):
                ended, bound = "optimal", relaxed.objective
        status = self._status(data, best, bound)
        if status is Status.FAILED and ended not in _ENDED and ended != "error":
            status = Status.INFEASIBLE if ended == "infeasible" else Status.LIMIT
        elif status is Status.FAILED and best is not None:
            status = Status.APPROXIMATE
        if best is None:
            details: Any = {"bound": bound} if status is Status.LIMIT else {}
            return sc.Solution(status, work=work, **details)
        self._last, bound = best.x.copy(), sign * min(sign * bound, sign * best.objective)
        return sc.Solution(status, best.objective, best.x, work, bound=bound)

    def _solver(self, problem: sc.Problem, deadline: float) -> sc.Solver:
        seconds = max(deadline - perf_counter(), 0.0)
        return sc.Solver(problem, time_limit=seconds, plugins=self._settings.plugins)

    def _solve_continuous(self, data: LinearData, deadline: float) -> sc.Solution:
        solver = self._continuous if deadline == np.inf else self._solver(self._relaxed, deadline)
        return solver.solve(data._asdict())

    def _completed(self, data: LinearData, x: Floats | None, deadline: float) -> sc.Solution | None:
        """Return the best solution with the rounded integers of `x`, if there is one."""
        if x is None:
            return None
        whole, fixed = self.problem.integer, x.round().clip(data.lower, data.upper) + 0.0
        lower, upper = (np.where(whole, fixed, bound) for bound in (data.lower, data.upper))
        found = self._solve_continuous(data._replace(lower=lower, upper=upper), deadline)
        return found if found.has_x else None

    def _best(self, *solutions: sc.Solution | None) -> sc.Solution | None:
        found = [solution for solution in solutions if solution is not None]
        return min(found, key=lambda one: self.problem.sign * one.objective, default=None)

    def _size(self, data: LinearData, best: sc.Solution) -> float:
        """Return what gaps are measured by: the objective, unless its terms nearly cancel."""
        terms = np.abs(data.cost) @ np.abs(best.x) + np.sum((self._root @ best.x) ** 2)
        size = min(abs(best.objective), abs(best.objective - float(data.offset)))
        return max(size, 1e-6 * float(terms))

    def _refutes(self, data: LinearData, best: sc.Solution, bound: float) -> bool:
        return self.problem.sign * (bound - best.objective) > PROVEN * self._size(data, best)

    def _status(self, data: LinearData, best: sc.Solution | None, bound: float) -> Status:
        """Return what a bound proves of a solution; `failed` for too little."""
        if best is None:
            return Status.FAILED
        gap = self.problem.sign * (best.objective - bound)
        if gap <= PROVEN * self._size(data, best):
            return Status.OPTIMAL
        within = gap <= self._settings.gap * abs(best.objective)
        return Status.APPROXIMATE if within else Status.FAILED

    def _search(
        self,
        data: LinearData,
        relaxed: sc.Solution,
        best: sc.Solution | None,
        tolerance: float,
        deadline: float,
    ) -> tuple[str, Floats | None, float, int]:
        """Return how SCIP ended, its best x, its bound, and its nodes."""
        problem, centre, sign = self.problem, relaxed.x, self.problem.sign
        slope, whole = sign * (problem.Q @ centre + data.cost), problem.integer
        if best is None:  # What a step of one in an integer variable may cost.
            steps = np.maximum(np.abs(slope), np.abs(problem.Q.diagonal()))
            steps = steps[whole & (steps > 0)] if steps[whole].any() else steps[steps > 0]
            unit = float(np.median(steps)) if len(steps) else 1.0
        else:
            unit = max(self._size(data, best), abs(best.objective - relaxed.objective))
        unit = float(power_of_two(unit / 100))
        root, gap = self._root / np.sqrt(unit), self._settings.gap
        base = 0.0 if gap else relaxed.objective  # A relative gap needs the whole objective.
        offset = (sign * (relaxed.objective - base) - slope @ centre) / unit
        lifted, columns = _lifted(problem, data, root, centre, slope / unit, offset)
        model = Model(lifted)
        model.set_options(_options(tolerance, gap) | dict(self._settings.options))
        model.load(lifted.defaults)
        size, count, scip = problem.size, root.shape[0], model.scip
        for term, square in zip(
            model.variables[size:], model.variables[size + count :], strict=False
        ):
            scip.addCons(term * term <= 2 * square)
        if best is not None:
            terms = root @ (best.x - centre)
            model.start_from(np.r_[best.x / columns, terms, terms**2 / 2])
        ended, x = model.run(deadline - perf_counter()), None
        if ended == "error" or ended.endswith(("unbounded", "unbd")):
            return "error", None, relaxed.objective, 0
        if scip.getNSols():
            found = scip.getBestSol()
            x = columns * [scip.getSolVal(found, variable) for variable in model.variables[:size]]
        bound = max(sign * base + unit * scip.getDualbound(), sign * relaxed.objective)
        return ended, x, sign * bound, scip.getNTotalNodes()


def _options(tolerance: float, gap: float) -> dict[str, Any]:
    return {
        "numerics/feastol": tolerance,
        "limits/gap": min(0.99 * gap, HUGE),
        "nlp/disable": True,  # The QP backend does better what its heuristics would.
        "lp/scaling": 1 if tolerance == TOLERANCES[0] else 2,  # Fewer LPs fail and are tightened.
        # These three would make the LP solver print complaints about tolerances.
        "lp/checkprimfeas": False,
        "lp/checkdualfeas": False,
        "constraints/nonlinear/tightenlpfeastol": False,
        "propagating/pseudoobj/freq": -1,  # Beside a huge cost, it cuts off optima.
    }


def _lifted(
    problem: sc.QuadraticProblem,
    data: LinearData,
    root: Any,
    centre: Floats,
    cost: Floats,
    offset: float,
) -> tuple[sc.LinearProblem, Floats]:
    """Return the linear part over (x, terms, half their squares), and the units of x in it."""
    whole, count = problem.integer, root.shape[0]
    finite = [np.where(np.abs(limit) < HUGE, np.abs(limit), 0.0) for limit in data.limits]
    sizes = np.r_[np.maximum(*finite[2:]), np.maximum(*finite[:2]), np.zeros(count)]
    columns = equilibrate(sparse.vstack([problem.A, root]), sizes, cost)[1]
    columns = np.where(whole, 1.0, columns / power_of_two(np.median(columns[whole])))
    A = sparse.csr_array(problem.A @ sparse.diags_array(columns))
    rows, filled = np.ones(A.shape[0]), np.flatnonzero(np.diff(A.indptr))
    if len(filled):  # Dividing by the largest entry would drown the others beside a big M.
        low, high = (f.reduceat(np.abs(A.data), A.indptr[filled]) for f in (np.minimum, np.maximum))
        rows[filled] = 1 / power_of_two(np.sqrt(np.maximum(low, 1e-12 * high) * high))
    terms = [root @ sparse.diags_array(columns), -sparse.eye_array(count, 2 * count)]
    matrix = sparse.block_array([[sparse.diags_array(rows) @ A, None], terms])
    factors = rows, rows, 1 / columns, 1 / columns
    row_lower, row_upper, lower, upper = (
        np.where(np.abs(limit) < HUGE, limit * factor, np.copysign(np.inf, limit))
        for limit, factor in zip(data.limits, factors, strict=True)
    )
    none, free = np.zeros(count), np.full(count, np.inf)
    lifted = sc.LinearProblem(
        np.r_[cost * columns, none, none + 1],
        matrix,
        np.r_[row_lower, root @ centre],
        np.r_[row_upper, root @ centre],
        np.r_[lower, -free, none],
        np.r_[upper, free, free],
        integer=np.r_[whole, none, none],
        offset=offset,
    )
    return lifted, columns
