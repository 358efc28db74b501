"""Judging a solution against an example."""

from typing import Any

import numpy as np

from ..arrays import Floats, Mask
from ..contracts.example import Example
from ..contracts.solution import Batch, Solution, Status
from ..problems.parameters import Instances, Values
from ..problems.polyhedron import Polyhedral
from ..problems.tour import Tour

#: Numbers agree within this, absolute plus relative. Examples are small and well scaled.
TOLERANCE = 1e-5


class Breach(Exception):
    """A law is broken. `Trial.blame` adds the hook and the case."""


def expect(holds: Any, complaint: str) -> None:
    """Like `assert`, but `python -O` does not switch it off."""
    if not holds:
        raise Breach(complaint)


def close(a: Any, b: Any) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=TOLERANCE, atol=TOLERANCE)


def brief(array: Any) -> str:
    return np.array2string(np.asarray(array), precision=6, threshold=16, max_line_width=200)


def within(problem: Polyhedral, values: Values, points: Floats, slack: float = TOLERANCE) -> Mask:
    """Tell which points meet the rows and bounds, whole or not."""
    data, activity = problem.data(values), (problem.A @ points.T).T
    rows = (activity >= data.row_lower - slack) & (activity <= data.row_upper + slack)
    bounds = (points >= data.lower - slack) & (points <= data.upper + slack)
    return rows.all(axis=-1) & bounds.all(axis=-1)


def expect_consistent(example: Example, solution: Solution) -> None:
    """The decision has the problem's size, and the objective is that of the decision."""
    problem, x = example.problem, solution.x
    expect(x.shape == (problem.size,), f"x has shape {x.shape}, not ({problem.size},)")
    worth = problem.objective(x, example.values)
    expect(
        close(solution.objective, worth),
        f"the objective is given as {solution.objective}, but x = {brief(x)} is worth {worth}",
    )


def expect_row(batch: Batch, index: int) -> None:
    """A batch's arrays say the same as its solution at this index."""
    solution, row = batch[index], np.append(batch.x[index], batch.objective[index])
    expect(
        close(row, np.append(solution.x, solution.objective))
        if solution.has_x
        else np.isnan(row).all(),
        "batch.x and batch.objective must hold each solution, or NaN for none",
    )
    expect(batch.status[index] == solution.status, "batch.status differs from it")


def expect_feasible(example: Example, x: Floats) -> None:
    problem = example.problem
    if isinstance(problem, Polyhedral):
        expect(within(problem, example.values, x), f"x = {brief(x)} breaks a row or a bound")
        fraction = np.abs(x - x.round())[problem.integer]
        expect((fraction <= TOLERANCE).all(), f"x = {brief(x)} is not whole where it must be")
    expect(example.feasible is None or example.feasible(x), f"x = {brief(x)} is not feasible")


def expect_no_worse(example: Example, objective: float, bound: float, what: str) -> None:
    worse = example.problem.sign * (objective - bound) > 0 and not close(objective, bound)
    expect(not worse, f"the objective is {objective}, worse than {what} {bound}")


def expect_right(example: Example, solution: Solution) -> None:
    """The solution is the known answer, or else feasible and marked `approximate`."""
    approximate = solution.status == Status.APPROXIMATE and example.status == Status.OPTIMAL
    expect(
        approximate or solution.status == example.status,
        f"the status is '{solution.status}', but the instance is {example.status}",
    )
    if example.objective is None:
        expect(not solution.has_x, f"an {example.status} solution must have no x")
        return
    expect_consistent(example, solution)
    expect_feasible(example, solution.x)
    objective, optimum = solution.objective, example.objective
    wrong = f"the objective is {objective}, but the optimum is {optimum}"
    if approximate:
        expect(example.problem.sign * (objective - optimum) > 0 or close(objective, optimum), wrong)
        if example.worst is not None:
            expect_no_worse(example, objective, example.worst, "the guaranteed")
        _expect_bound(example, solution)
        return
    expect(close(objective, optimum), wrong)
    if example.x is not None:
        expect(
            close(solution.x, example.x),
            f"x is {brief(solution.x)}, but the only optimum is {brief(example.x)}",
        )
    _expect_bound(example, solution)
    _expect_duals(example, solution)


def expect_honest(example: Example, solution: Solution) -> None:
    """The solution is right, or else marked `limit` and true in what it does say."""
    if solution.status != Status.LIMIT:
        expect_right(example, solution)
        return
    if solution.has_x:
        expect_consistent(example, solution)
        expect_feasible(example, solution.x)
    _expect_bound(example, solution)


def _expect_bound(example: Example, solution: Solution) -> None:
    """A search's bound does not rule out the optimum, and meets an optimal objective."""
    bound, optimum = getattr(solution, "bound", None), example.objective
    if bound is None or optimum is None or not isinstance(example.problem, Polyhedral | Tour):
        return
    expect(
        close(bound, optimum) or example.problem.sign * (optimum - bound) > 0,
        f"the bound is {bound}, which rules out the optimum {optimum}",
    )
    expect(
        close(bound, optimum) or solution.status != Status.OPTIMAL,
        f"the bound is {bound}, which does not prove {optimum} optimal",
    )


def _expect_duals(example: Example, solution: Solution) -> None:
    """Whatever duals and reduced costs a continuous solution has prove it optimal."""
    problem, x = example.problem, solution.x
    if not isinstance(problem, Polyhedral) or problem.integer.any():
        return
    data = problem.data(example.values)
    duals, reduced = getattr(solution, "duals", None), getattr(solution, "reduced_costs", None)

    def expect_pressing(name: str, rates: Any, levels: Floats, low: Floats, high: Floats) -> None:
        expect(np.shape(rates) == levels.shape, f"{name} has the shape {np.shape(rates)}")
        push = problem.sign * np.asarray(rates)
        at = np.isclose(levels, np.where(push > 0, low, high), TOLERANCE, TOLERANCE)
        expect(
            np.isfinite(push).all() and (at | (np.abs(push) <= TOLERANCE)).all(),
            f"{name} = {brief(rates)} has a wrong sign, or prices a limit that x does not meet",
        )

    if duals is not None:
        expect_pressing("duals", duals, problem.A @ x, data.row_lower, data.row_upper)
        alone = Instances(example.values, {})
        implied = problem.objective_gradient(x[None], alone)[0] - problem.A.T @ duals
        expect_pressing("cost - A.T @ duals", implied, x, data.lower, data.upper)
        expect(
            reduced is None or close(reduced, implied),
            f"reduced_costs is {brief(reduced)}, but cost - A.T @ duals is {brief(implied)}",
        )
    elif reduced is not None:
        expect_pressing("reduced_costs", reduced, x, data.lower, data.upper)
