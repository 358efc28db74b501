"""The law of a change of units."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..arrays import Floats
from ..contracts.example import Example
from ..contracts.solution import Solution
from ..problems.linear import LinearProblem
from ..problems.polyhedron import Polyhedral
from ..problems.quadratic import QuadraticProblem
from .answers import expect_right
from .trial import Trial

#: Units change by up to this many powers of ten, either way.
DECADES = 6
#: The cost of a variable that no optimum uses.
PENALTY = 1e9


def does_not_depend_on_units(trial: Trial) -> None:
    random = np.random.default_rng(0)
    for family in trial.families:
        if isinstance(problem := family[0].problem, Polyhedral):
            for change in _changes(problem, random):
                _solve_changed(trial, list(family), change)


class Restated:
    """Factors for the rows, the columns and the objective, and perhaps one more variable."""

    def __init__(
        self, name: str, problem: Polyhedral, rows: Floats, columns: Floats, worth: float
    ) -> None:
        self.name, self._problem, self._factors = name, problem, (rows, columns, worth)
        self._spare = int("penalty" in name)
        A = np.pad(rows[:, None] * problem.A.toarray() * columns, ((0, 0), (0, self._spare)))
        integer = np.pad(problem.integer, (0, self._spare), "edge")
        numbers = self.given(Example(name, problem))
        numbers |= {"A": A, "integer": integer, "sense": problem.sense}
        self.problem: Polyhedral = LinearProblem(**numbers)
        if isinstance(problem, QuadraticProblem):
            Q = np.pad(worth * columns[:, None] * problem.Q.toarray() * columns, (0, self._spare))
            self.problem = QuadraticProblem(Q, **numbers)

    def given(self, example: Example) -> dict[str, Any]:
        """Return an example's numbers in the new units."""
        data, (rows, columns, worth) = self._problem.data(example.values), self._factors
        spare = np.ones(self._spare)
        return {
            "cost": np.r_[data.cost * columns * worth, spare * self._problem.sign * PENALTY],
            "offset": data.offset * worth,
            "row_lower": data.row_lower * rows,
            "row_upper": data.row_upper * rows,
            "lower": np.r_[data.lower / columns, 0 * spare],
            "upper": np.r_[data.upper / columns, spare],
        }

    def undo(self, solution: Solution) -> Solution:
        """Return a solution in the old units."""
        _, columns, worth = self._factors
        x = solution.x[: len(columns)] * columns if solution.has_x else None
        return Solution(solution.status, solution.objective / worth, x)


def _changes(problem: Polyhedral, random: np.random.Generator) -> Iterator[Restated]:
    same_rows, same_columns = map(np.ones, problem.A.shape)
    rows, columns = (10 ** random.uniform(-DECADES, DECADES, size) for size in problem.A.shape)
    columns[problem.integer] = 1.0
    yield Restated("its rows in other units", problem, rows, same_columns, 1.0)
    yield Restated("its columns in other units", problem, same_rows, columns, 1.0)
    yield Restated("tiny costs", problem, same_rows, same_columns, 1 / PENALTY)
    yield Restated("everything in other units", problem, rows, columns, 10.0**DECADES)
    yield Restated("an unused penalty", problem, same_rows, same_columns, 1.0)


def _solve_changed(trial: Trial, family: list[Example], change: Restated) -> None:
    backend = trial.open(Example(family[0].name, change.problem))
    if backend is None:
        return
    pruner = None
    if trial.has("certify"):
        with trial.blame("open", family[0].name, f"with {change.name}"):
            pruner = trial.pruner(change.problem)
    for example in family:
        changed = Example(example.name, change.problem, change.given(example))
        with trial.case("solve", example.name, f"with {change.name}"):
            expect_right(example, change.undo(backend.solve(changed.values, None, np.inf)))
        if pruner is not None:
            with trial.case("certify", example.name, f"with {change.name}"):
                expect_right(example, change.undo(pruner.solve(dict(changed.given))))
