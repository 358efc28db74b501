"""The law of the follow hook."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..contracts.example import Example
from ..contracts.solution import Solution
from ..dispatch.registry import PluginError
from ..problems.polyhedron import Polyhedral
from ..problems.quadratic import QuadraticProblem
from ..solving.solver import Solver
from .answers import expect_right
from .trial import Trial


def leaves_nothing_behind(trial: Trial) -> None:
    """One solver follows all the problems in turn, and altered copies of those with rows."""
    plain = partial(Solver, backend=trial.backend, plugins=trial.plugins)
    for make in (plain, trial.pruner) if trial.families else ():
        solver = make(trial.families[0][0].problem)
        for family in trial.families:
            for example in (family[0], family[-1]):
                with trial.case("follow", example.name, "after another problem"):
                    solver.follow(example.problem)
                    expect_right(example, solver.solve(example.given))
                if isinstance(example.problem, Polyhedral):
                    _follow_copies(trial, solver, example, example.problem)


def _follow_copies(trial: Trial, solver: Solver, example: Example, problem: Polyhedral) -> None:
    whole = problem.with_structure(example.values).altered(problem.data(example.values))
    rows, columns = map(np.arange, whole.A.shape)
    data, plain = whole.defaults, replace(example, problem=whole, given={})

    with trial.blame("follow", example.name, "after a row and a column were added"):
        _visit(solver, whole.altered(rows=rows[1:], columns=columns[1:]))
        if solution := _visit(solver, whole.altered(rows=rows, columns=columns)):
            expect_right(plain, solution)
    with trial.blame("follow", example.name, "after its entries changed"):
        # Doubling both sides of every row changes no answer.
        twice = {"row_lower": 2 * data.row_lower, "row_upper": 2 * data.row_upper}
        doubled = replace(plain, problem=whole.altered(data._replace(**twice), A=2 * whole.A))
        if solution and trial.open(doubled):
            expect_right(doubled, solver.solve(twice, A=2 * whole.A))
            expect_right(plain, solver.solve())
    if solution and isinstance(whole, QuadraticProblem):
        with trial.blame("follow", example.name, "after Q changed"):
            # Doubling the whole objective changes no decision.
            twice = {"cost": 2 * data.cost, "offset": 2 * data.offset}
            answer = solver.solve(twice, Q=2 * whole.Q)
            x = answer.x if answer.has_x else None
            expect_right(plain, Solution(answer.status, answer.objective / 2, x))
            expect_right(plain, solver.solve())
    with trial.blame("follow", example.name, "after rows and columns were reversed"):
        if solution := _visit(solver, whole.altered(rows=rows[::-1], columns=columns[::-1])):
            x = solution.x[::-1] if solution.has_x else None
            expect_right(plain, Solution(solution.status, solution.objective, x))


def _visit(solver: Solver, problem: Polyhedral) -> Solution | None:
    """Follow a problem and solve it, unless the plugin declines it."""
    try:
        solver.follow(problem)
    except PluginError:
        return None
    return solver.solve()
