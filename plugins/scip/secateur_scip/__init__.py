"""SCIP backend: MIPs on one kept model, and their relaxations with cutting planes."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import secateur as sc
from secateur.problems.parameters import Values
from secateur.toolkit.duals import borrowed_duals, snapshot

if TYPE_CHECKING:
    from .cuts import Cutter

sc.require("pyscipopt")


class State:
    """One model that solves and another that cuts: a cut run must never see a solution."""

    def __init__(self, problem: Any, settings: sc.Settings) -> None:
        from .quadratic import QuadraticSearch
        from .solving import search

        make: Any = QuadraticSearch if isinstance(problem, sc.QuadraticProblem) else search
        self.search, self.plugins = make(problem, settings), settings.plugins

    @cached_property
    def cutter(self) -> "Cutter":
        from .cuts import Cutter

        return Cutter(self.search.problem)


@sc.hookimpl
def secateur_open(problem: sc.Problem, settings: sc.Settings) -> sc.Offer | None:
    if isinstance(problem, sc.QuadraticProblem) and problem.integer.any():
        reason = "SCIP solves quadratic problems with integers"
        return sc.Offer(25, reason, lambda: State(problem, settings), work="nodes")
    if not isinstance(problem, sc.LinearProblem):
        return None
    # Each of SCIP's options has a slash in its name. Others are meant for another solver.
    integer, options = bool(problem.integer.any()), settings.options
    asked_for = integer and options and all("/" in str(name) for name in options)
    return sc.Offer(
        25 if asked_for else 10,
        "SCIP solves mixed-integer problems on a kept model",
        lambda: State(problem, settings),
        work="weighted iterations and nodes",
        competes=integer and not options,
    )


@sc.hookimpl
def secateur_solve(
    problem: sc.LinearProblem,
    state: State,
    values: Values,
    memory: sc.Memory | None,
    time_limit: float,
) -> sc.Solution:
    solution = state.search.solve(values, memory, time_limit)
    if solution.status is sc.Status.OPTIMAL and not problem.integer.any():
        # SCIP's own duals are those of the problem that its presolve leaves.
        data = snapshot(problem, problem.data(values))
        solution.details |= borrowed_duals(problem, data, state.plugins)
    return solution


@sc.hookimpl
def secateur_relax(
    state: State, values: Values, max_cuts: int | None, time_limit: float
) -> sc.LinearProblem | None:
    if isinstance(state.search.problem, sc.QuadraticProblem):
        return None
    return state.cutter.relax(values, max_cuts, time_limit)
