"""Continuous relaxations: from a plugin's relax hook, or else by dropping integrality."""

import os
from functools import cached_property
from math import inf, nan
from pathlib import Path

import numpy as np

from ..contracts.offer import Settings
from ..contracts.solution import Status
from ..dispatch.backend import Backend, choose
from ..dispatch.formats import write
from ..dispatch.registry import PluginError, Plugins
from ..problems.base import Problem
from ..problems.linear import LinearProblem
from ..problems.parameters import Values
from ..problems.polyhedron import Polyhedral
from ..problems.quadratic import QuadraticProblem


class Relaxed(Polyhedral):
    """One instance without integrality: the problem's rows, followed by its cutting planes.

    Attributes:
        cuts: The number of cutting planes.
    """

    def __init__(self, lp: Polyhedral, whole: Polyhedral, plugins: Plugins) -> None:
        self.__dict__.update(lp.__dict__)
        self.cuts: int = lp.A.shape[0] - whole.A.shape[0]
        self._whole, self._plugins = whole, plugins

    @cached_property
    def gap(self) -> float:
        """How far its optimum is from the integer one, relative to the larger of the two.

        Reading it solves both. It is NaN if the instance has no optimum.
        """
        if not self._whole.integer.any():
            return 0.0
        uncut = self.defaults.on_rows(np.arange(self._whole.A.shape[0]))
        bound, best = self._optimum(self), self._optimum(self._whole.altered(uncut))
        distance = abs(best - bound)
        return distance / max(abs(best), abs(bound)) if distance else 0.0

    def _optimum(self, problem: Polyhedral) -> float:
        backend = choose(problem, None, Settings(), self._plugins)
        solution = backend.solve(problem.instance({}), None, inf)
        return solution.objective if solution.status is Status.OPTIMAL else nan

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write it to a file, in the format that its ending names."""
        write(self, Path(path).expanduser(), self._plugins)


class Relaxation(Relaxed, LinearProblem):
    """An LP."""


class QuadraticRelaxation(Relaxed, QuadraticProblem):
    """A QP. It has no cuts."""


class Relaxer:
    """Relaxes instances of one problem. The plugin that cuts need not be the one that solves.

    Attributes:
        problem: The rigid problem that it was made for.
    """

    def __init__(self, problem: Problem, solving: Backend) -> None:
        linear = problem if isinstance(problem, Polyhedral) else problem.as_linear()
        if linear is None:
            raise ValueError(f"{problem!r} has no linear relaxation")
        self.problem, self._problem, self._plugins = problem, linear, solving.plugins
        self._cutting = solving if solving.has("relax") else None

    def relax(self, values: Values, max_cuts: int | None, time_limit: float) -> Relaxed:
        """Return this instance's LP, with up to `max_cuts` cuts; or its QP."""
        problem = self._problem
        if isinstance(problem, QuadraticProblem):
            qp = problem.altered(problem.data(values), integer=False)
            return QuadraticRelaxation(qp, problem, self._plugins)
        if max_cuts == 0 or not problem.integer.any():
            lp = problem.altered(problem.data(values), integer=False)
        else:
            if self._cutting is None or self._cutting.problem is not problem:
                self._cutting = self._find_cutter()
            lp = self._cutting.relax(values, max_cuts, time_limit)
        return Relaxation(lp, problem, self._plugins)

    def _find_cutter(self) -> Backend:
        try:
            return choose(self._problem, None, Settings(), self._plugins, "relax")
        except PluginError as error:
            raise PluginError(f"max_cuts=0 gives the LP without cutting planes: {error}") from None
