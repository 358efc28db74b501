"""Proofs that a QP is infeasible or unbounded. Both are questions for an LP backend."""

from functools import cached_property, partial
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse

import secateur as sc
from secateur import Status
from secateur.arrays import HUGE
from secateur.problems.linear import LinearData
from secateur.toolkit.squares import square_root

#: The most columns of Q that are factorised as a dense matrix.
MAX_DENSE = 2000


class Verdicts:
    """Keeps the two LPs, for streams in which many instances have no optimum."""

    def __init__(self, problem: sc.QuadraticProblem, plugins: Any) -> None:
        self._problem, self._plugins = problem, plugins
        self._solvers: dict[str, sc.Solver] = {}

    def reach(self, data: LinearData, deadline: float) -> sc.Solution | None:
        """Return why an instance has no optimum, or why that is unknown. None if it has one."""
        limits = dict(zip(LinearData._fields[2:], data.limits, strict=True))
        found = self._solve("_region", limits, deadline)
        if found.status is Status.OPTIMAL:
            # It is unbounded if the cost falls along a ray of the region on which Q is flat.
            cone = {name: np.where(abs(side) < HUGE, 0.0, side) for name, side in limits.items()}
            flat = np.zeros(self._rays.A.shape[0] - len(data.row_lower))
            cone |= {name: np.r_[cone[name], flat] for name in ("row_lower", "row_upper")}
            found = self._solve("_rays", cone | {"cost": data.cost}, deadline)
        if found.status is Status.OPTIMAL:
            return None
        details = found.details if found.status is Status.INFEASIBLE else {}
        return sc.Solution(found.status, **details)

    def _solve(self, name: str, values: dict[str, Any], deadline: float) -> sc.Solution:
        make = partial(sc.Solver, getattr(self, name), plugins=self._plugins)
        if deadline < np.inf:
            return make(time_limit=max(deadline - perf_counter(), 0.0)).solve(values)
        if name not in self._solvers:
            self._solvers[name] = make()
        return self._solvers[name].solve(values)

    @cached_property
    def _region(self) -> sc.LinearProblem:
        problem = self._problem
        names: Any = {"names": problem.names, "row_names": problem.row_names}
        return sc.LinearProblem(0, problem.A, *problem.defaults.limits, **names)

    @cached_property
    def _rays(self) -> sc.LinearProblem:
        problem = self._problem
        rows = sparse.vstack([problem.A, _curved_directions(problem.sign * problem.Q)])
        return sc.LinearProblem(problem.defaults.cost, rows, sense=problem.sense)


def _curved_directions(Q: Any) -> Any:
    """Return rows with Q's null space. Where that is affordable, none depends on the others."""
    return Q if np.count_nonzero(np.diff(Q.indptr) > 1) > MAX_DENSE else square_root(Q)
