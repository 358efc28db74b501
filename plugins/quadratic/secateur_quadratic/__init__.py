"""Convex quadratic programs."""

from typing import Any

import numpy as np

import secateur as sc


@sc.hookimpl
def secateur_open(problem: sc.Problem, settings: sc.Settings) -> sc.Offer | None:
    if not isinstance(problem, sc.QuadraticProblem) or problem.integer.any():
        return None
    return sc.Offer(30, "it is a convex quadratic program", work="iterations")


@sc.hookimpl
def secateur_solve(problem: sc.QuadraticProblem, values: Any) -> sc.Solution:
    import piqp

    data, sign, A = problem.data(values), problem.sign, problem.A
    equal = data.row_lower == data.row_upper
    other = ~equal & (np.isfinite(data.row_lower) | np.isfinite(data.row_upper))
    solver = piqp.SparseSolver()
    solver.settings.eps_abs = solver.settings.eps_rel = 1e-10
    rows = A[equal].tocsc(), data.row_lower[equal], A[other].tocsc()
    limits = data.row_lower[other], data.row_upper[other], data.lower.copy(), data.upper.copy()
    solver.setup((sign * problem.Q).tocsc(), sign * data.cost, *rows, *limits)
    if solver.solve() != piqp.PIQP_SOLVED:
        return sc.Solution(sc.Status.FAILED)
    result, duals = solver.result, np.zeros(len(equal))
    duals[equal], duals[other] = -sign * result.y, sign * (result.z_l - result.z_u)
    x = result.x.copy()
    reduced = problem.Q @ x + data.cost - A.T @ duals
    objective = problem.objective(x, values)
    return sc.Solution(sc.Status.OPTIMAL, objective, x, duals=duals, reduced_costs=reduced)
