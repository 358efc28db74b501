"""Continuous relaxations: from a plugin's relax hook, or else by dropping integrality."""

import os
from functools import cached_property
from math import inf, nan
from pathlib import Path

from ..arrays import whole_number
from ..contracts.offer import Settings
from ..contracts.solution import Status
from ..dispatch.backend import Backend, choose
from ..dispatch.registry import PluginError, Plugins
from ..problems.base import Problem
from ..problems.linear import LinearData, LinearProblem
from ..problems.parameters import Values


class Relaxation(LinearProblem):
    """One instance as an LP: the problem's rows, followed by its cutting planes.

    Attributes:
        cuts: The number of cutting planes.
    """

    def __init__(self, lp: LinearProblem, whole: LinearProblem, plugins: Plugins) -> None:
        self.__dict__.update(lp.__dict__)
        self.cuts: int = lp.A.shape[0] - whole.A.shape[0]
        self._whole, self._plugins = whole, plugins

    @cached_property
    def gap(self) -> float:
        """How far the LP's optimum is from the integer one, relative to the larger of the two.

        Reading it solves both. It is NaN if the instance has no optimum.
        """
        if not self._whole.integer.any():
            return 0.0
        data, rows = self.defaults, self._whole.A.shape[0]
        uncut = data._replace(row_lower=data.row_lower[:rows], row_upper=data.row_upper[:rows])
        bound, best = self._optimum(self), self._optimum(plain(self._whole, uncut))
        distance = abs(best - bound)
        return distance / max(abs(best), abs(bound)) if distance else 0.0

    def _optimum(self, problem: LinearProblem) -> float:
        backend = choose(problem, None, Settings(), self._plugins)
        solution = backend.solve(problem.instance({}), None, inf)
        return solution.objective if solution.status is Status.OPTIMAL else nan

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the LP to a file, in the format that its ending names: `.lp` or `.mps`."""
        path = Path(path).expanduser()
        for plugin in self._plugins.backends():
            if plugin.has("write"):
                hooks = self._plugins.hooks(plugin)
                if hooks.secateur_write(problem=self, path=path):
                    return
        raise PluginError(f"no plugin writes {path.name!r}: end the name in .lp or .mps")


class Relaxer:
    """Relaxes instances of one problem. The plugin that cuts need not be the one that solves."""

    def __init__(self, problem: Problem, solving: Backend) -> None:
        linear = problem if isinstance(problem, LinearProblem) else problem.as_linear()
        if linear is None:
            raise ValueError(f"{problem!r} has no linear relaxation")
        self._problem, self._plugins = linear, solving.plugins
        self._cutting = solving if solving.has("relax") and solving.problem is linear else None

    def relax(self, values: Values, max_cuts: int | None, time_limit: float) -> Relaxation:
        """Return this instance's LP, with up to `max_cuts` cuts."""
        problem = self._problem
        max_cuts = None if max_cuts is None else whole_number("max_cuts", max_cuts)
        if max_cuts == 0 or not problem.integer.any():
            lp = plain(problem, problem.data(values), integer=False)
        else:
            cutting = self._cutting = self._cutting or self._find_cutter()
            lp = cutting.hooks.secateur_relax(
                problem=problem,
                state=cutting.state,
                values=values,
                max_cuts=max_cuts,
                time_limit=time_limit,
            )
            if not isinstance(lp, LinearProblem):
                raise PluginError(f"backend {cutting.plugin.name!r} cannot relax {problem!r}")
        return Relaxation(lp, problem, self._plugins)

    def _find_cutter(self) -> Backend:
        try:
            return choose(self._problem, None, Settings(), self._plugins, "relax")
        except PluginError as error:
            raise PluginError(
                "cutting planes need the extra 'scip'; max_cuts=0 gives the LP without them: "
                f"{error}"
            ) from None


def plain(problem: LinearProblem, data: LinearData, integer: bool = True) -> LinearProblem:
    """Return the problem that has `data` for its own numbers, and the standard parameters."""
    return LinearProblem(
        A=problem.A,
        integer=problem.integer & integer,
        sense=problem.sense,
        names=problem.names,
        row_names=problem.row_names,
        **data._asdict(),
    )
