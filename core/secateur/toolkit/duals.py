"""Duals for a backend whose own algorithm finds none."""

from functools import cache
from typing import Any

from ..contracts.solution import Solution
from ..problems.linear import LinearData, LinearProblem
from ..solving.solver import Solver


def snapshot(problem: LinearProblem, data: LinearData) -> LinearData:
    """Return an instance's numbers for later use: the user may overwrite any but the defaults."""
    pairs = zip(data, problem.defaults, strict=True)
    return LinearData._make(given if given is default else given.copy() for given, default in pairs)


def borrowed_duals(problem: LinearProblem, data: LinearData) -> dict[str, Any]:
    """Return `duals` and `reduced_costs` for an LP's solution, which HiGHS finds if they are read.

    Any optimal duals go with any optimal x. `data` must not change until then: see `snapshot`.
    """

    @cache
    def solved() -> Solution:
        lp = LinearProblem(A=problem.A, sense=problem.sense, **data._asdict())
        return Solver(lp, "highs").solve()

    return {"duals": lambda: solved().duals, "reduced_costs": lambda: solved().reduced_costs}
