"""The forward and backward passes of a layer: a QP with the penalty `gamma * |x|^2`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import secateur as sc
from secateur.arrays import HUGE, Array, Floats
from secateur.problems.linear import LinearData

from .adjoint import Adjoint
from .conditions import LOWER, UPPER
from .full import FullSolver, suits_daqp
from .pruning import remembered
from .whitened import Whitened

#: A row without a multiplier counts as tight within this share of its terms.
TIGHT = 1e-11


class Evidence(NamedTuple):
    """An optimum as a minimisation. The arrays run over the columns and then the rows."""

    gamma: Any
    places: Array
    multipliers: Floats


class Smoothing:
    """Keeps the problem with the latest penalty."""

    def __init__(self, problem: sc.QuadraticProblem, settings: sc.Settings) -> None:
        self._problem, self._settings = problem, settings
        self._latest: Penalised | None = None

    def at(self, gamma: Any) -> "Penalised":
        latest = self._latest
        if latest is None or not (latest.gamma is gamma or np.array_equal(latest.gamma, gamma)):
            latest = self._latest = Penalised(self._problem, gamma, self._settings)
        return latest


class Penalised:
    """One problem and gamma. The whitened form goes first, and the full solver stands behind it."""

    def __init__(self, problem: sc.QuadraticProblem, gamma: Any, settings: sc.Settings) -> None:
        self._problem, self.gamma, self._settings = problem, gamma, settings
        dense = settings.variant != "piqp" and suits_daqp(problem)
        self._whitened = Whitened.of(problem, gamma) if dense else None

    @cached_property
    def _whole(self) -> sc.QuadraticProblem:
        problem = self._problem
        if not np.any(self.gamma):
            return problem
        penalty = sparse.diags_array(np.full(problem.size, 2 * problem.sign * self.gamma))
        return problem.altered(Q=sparse.csr_array(problem.Q + penalty))

    @cached_property
    def _full(self) -> FullSolver:
        return FullSolver(self._whole, self._settings)

    @cached_property
    def _adjoint(self) -> Adjoint:
        return Adjoint(self._whole)

    def solve(self, data: LinearData, memory: sc.Memory | None) -> sc.Solution:
        start = None
        if memory is not None and "places" in memory.arrays:
            start = remembered(memory, "places", sum(self._problem.A.shape), 1)
        found = self._whitened and self._whitened.solve(data, start)
        if found:
            objective, x, places, multipliers, work = found
        else:
            if start is not None and self._full.places is None:
                self._full.places = start
            solution = self._full.solve(data, inf)
            if solution.status is not sc.Status.OPTIMAL:
                return sc.Solution(solution.status, work=solution.work)
            solution = self._polished(data, solution)
            objective, x, work = solution.objective, solution.x, solution.work
            multipliers = self._problem.sign * np.r_[solution.reduced_costs, solution.duals]
            places = self._places(data, x, multipliers)
        if memory is not None:
            memory.arrays["places"] = places * (multipliers != 0)
        evidence = Evidence(self.gamma, places, multipliers)
        return sc.Solution(sc.Status.OPTIMAL, objective, x, work, evidence)

    def _polished(self, data: LinearData, solution: sc.Solution) -> sc.Solution:
        """Win the last digits, which small changes of the inputs would otherwise drown in."""
        qp = self._full.scaled(data)
        values = np.r_[solution.x, np.zeros(qp.m)]
        multipliers = qp.weight * np.r_[solution.reduced_costs, solution.duals]
        point = np.array([values, multipliers]) * qp.units.variables[::-1]
        found = self._full.polisher.polish(qp, qp.numbers(data), point, solution.evidence, 1, inf)
        return solution if found.faults else qp.solution(found, data.offset, solution.work)

    def _places(self, data: LinearData, x: Floats, multipliers: Floats) -> Array:
        """Put every variable on a limit that it touches, whether or not it presses."""
        A = self._problem.A
        values, slack = np.r_[x, A @ x], np.r_[0 * x, TIGHT * (abs(A) @ abs(x))]
        lower, upper = np.r_[data.lower, data.row_lower], np.r_[data.upper, data.row_upper]
        places = np.where(values <= lower + slack, LOWER, (values >= upper - slack) * UPPER)
        places = np.where(multipliers != 0, -np.sign(multipliers), places)
        limits: Any = np.where(places == LOWER, lower, upper)
        return (places * (abs(limits) < HUGE)).astype(np.int8)

    def differentiate(
        self, evidence: Evidence, cotangent: Floats, names: Sequence[str]
    ) -> Mapping[str, Floats]:
        """Hold the tight limits as equations, and differentiate the optimum on that face."""
        _, places, multipliers = evidence
        problem, n = self._problem, self._problem.size
        found = self._whitened and self._whitened.respond(places, cotangent)
        if found:
            (move, by_limits), duals = found, multipliers[n:]
        else:
            respond = self._adjoint.on(places)
            move, by_limits = respond(cotangent)
            if "duals" in names:  # Where rows depend on each other, the solver's are arbitrary.
                duals = respond(problem.A.T @ multipliers[n:] + multipliers[:n])[1][n:]
        by_lower = by_limits * (places == LOWER)
        by_upper = by_limits * (places == UPPER)
        gradients = {"cost": -problem.sign * move, "lower": by_lower[:n], "upper": by_upper[:n]}
        gradients |= {"row_lower": by_lower[n:], "row_upper": by_upper[n:]}
        gradients["offset"] = np.zeros(())
        if "duals" in names:
            gradients["duals"] = problem.sign * duals
        return gradients
