"""Duals for a backend whose own algorithm finds none."""

from collections.abc import Callable
from functools import cache, partial
from math import inf
from typing import Any

from ..contracts.offer import Settings
from ..contracts.solution import NoSolutionError, Solution
from ..dispatch.backend import takers
from ..dispatch.registry import Plugins, installed
from ..problems.linear import LinearData, LinearProblem

__all__ = ["borrowed_duals", "snapshot"]


def snapshot(problem: LinearProblem, data: LinearData) -> LinearData:
    """Return an instance's numbers for later use: the user may overwrite any but the defaults."""
    pairs = zip(data, problem.defaults, strict=True)
    return LinearData._make(given if given is default else given.copy() for given, default in pairs)


def borrowed_duals(
    problem: LinearProblem, data: LinearData, plugins: Plugins | None = None
) -> dict[str, Any]:
    """Return `duals` and `reduced_costs` for an LP's solution. Another backend finds them, if read.

    Add them to `solution.details`. Any optimal duals go with any optimal x.

    Args:
        problem: The LP.
        data: The instance's numbers, which must not change until then: see `snapshot`.
        plugins: Those of the backend's `Settings`.
    """

    @cache
    def solved() -> Solution:
        lp = problem.altered(data, integer=False)
        for backend in takers(lp, None, Settings(), plugins or installed()):
            solution = backend.solve(lp.instance({}), None, inf)
            if "duals" in solution.details and not isinstance(solution.details["duals"], _Borrowed):
                return solution
        raise NoSolutionError(f"none of this solver's plugins finds the duals of {problem!r}")

    return {name: _Borrowed(_read, solved, name) for name in ("duals", "reduced_costs")}


class _Borrowed(partial[Any]):
    """A detail that its backend cannot lend to another."""


def _read(solved: Callable[[], Solution], name: str) -> Any:
    return getattr(solved(), name)
