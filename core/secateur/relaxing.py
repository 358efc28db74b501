"""Continuous relaxations: from a plugin's relax hook, or else by dropping integrality."""

from .backend import Backend, choose
from .hookspecs import Settings
from .problems.base import Problem
from .problems.linear import LinearProblem
from .problems.parameters import Values


class Relaxer:
    """Relaxes instances of one problem. The plugin that cuts need not be the one that solves."""

    def __init__(self, problem: Problem, solving: Backend) -> None:
        linear = problem if isinstance(problem, LinearProblem) else problem.as_linear()
        if linear is None:
            raise ValueError(f"{problem!r} has no linear relaxation")
        self._problem, self._solving = linear, solving
        self._cutting = solving if solving.has("relax") and solving.problem is linear else None

    def relax(self, values: Values, max_cuts: int | None, time_limit: float) -> LinearProblem:
        """Return this instance's LP, with up to `max_cuts` cuts."""
        problem = self._problem
        if max_cuts is not None and max_cuts < 0:
            raise ValueError(f"max_cuts must be zero or more, not {max_cuts}")
        if max_cuts == 0 or not problem.integer.any():
            return LinearProblem(
                A=problem.A,
                sense=problem.sense,
                names=problem.names,
                row_names=problem.row_names,
                **problem.data(values)._asdict(),
            )
        if self._cutting is None:
            self._cutting = choose(problem, None, Settings(), self._solving.plugins, "relax")
        return self._cutting.hooks.secateur_relax(
            problem=problem,
            state=self._cutting.state,
            values=values,
            max_cuts=max_cuts,
            time_limit=time_limit,
        )
