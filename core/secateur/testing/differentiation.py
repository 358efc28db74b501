"""Laws of the relax, smoothed solve and vector-Jacobian product hooks."""

from collections.abc import Callable, Iterator
from math import inf, nan
from typing import Any

import numpy as np

from ..arrays import Floats, read_only
from ..contracts.example import Example
from ..contracts.memory import Memory
from ..contracts.solution import Solution, Status
from ..dispatch.backend import Backend
from ..problems.base import Problem
from ..problems.linear import LinearProblem
from ..problems.parameters import Values
from ..problems.polyhedron import Polyhedral
from ..problems.quadratic import QuadraticProblem
from ..problems.selection import Coverage, Selection
from .answers import TOLERANCE, brief, close, expect, within
from .trial import Family, Trial

#: From nearly a vertex, where gradients vanish, to well inside the feasible set.
GAMMAS = (0.3, 3.0)
STEP = 1e-4
#: How far a slope may be from its finite difference, absolute plus relative.
SLOPE_TOLERANCE = 2e-3


def _taken_as_they_are(trial: Trial) -> Iterator[tuple[Backend, Family]]:
    for family in trial.families:
        backend = trial.start(family[0])
        if backend.problem is family[0].problem:
            yield backend, family


def _smoothable(trial: Trial) -> Iterator[tuple[Backend, Family]]:
    for backend, family in _taken_as_they_are(trial):
        problem = backend.problem
        if isinstance(problem, Selection) and not isinstance(problem, Coverage):
            continue  # Those have no objective at a fractional x.
        if not isinstance(problem, QuadraticProblem) or problem.is_standard:
            yield backend, family


def _points(example: Example) -> Floats:
    known = [part for part in (example.points, example.x) if part is not None]
    return np.vstack([np.empty((0, example.problem.size)), *known])


def cuts_are_valid(trial: Trial) -> None:
    for backend, family in _taken_as_they_are(trial):
        problem = backend.problem
        if isinstance(problem, LinearProblem) and not problem.integer.any():
            continue  # Core relaxes these itself.
        for example in family:
            for max_cuts in (None, 1):
                with trial.blame("relax", example.name, f"with max_cuts={max_cuts}"):
                    relaxation = backend.call(
                        "relax", values=example.values, max_cuts=max_cuts, time_limit=inf
                    )
                    if relaxation is not None:
                        _expect_relaxation(example, relaxation, max_cuts)
                        trial.cases.add(example.name)


def _expect_relaxation(example: Example, relaxation: LinearProblem, max_cuts: int | None) -> None:
    problem, points, values = example.problem, _points(example), example.values
    expect(isinstance(relaxation, LinearProblem), f"{relaxation!r} is not a LinearProblem")
    expect(not relaxation.integer.any(), "the relaxation has integer variables")
    expect(
        (relaxation.size, relaxation.sense) == (problem.size, problem.sense),
        f"{relaxation!r} must have the variables and the sense of {problem!r}",
    )
    own = relaxation.instance({})
    removed = points[~within(relaxation, own, points)]
    expect(not len(removed), f"it cuts off the feasible point {brief(removed[:1].ravel())}")
    for point in points[:: len(points) // 20 + 1]:
        expect(
            close(relaxation.objective(point, own), problem.objective(point, values)),
            f"its objective differs from this instance's at {brief(point)}",
        )
    if isinstance(problem, LinearProblem):
        cuts = relaxation.A.shape[0] - problem.A.shape[0]
        expect(max_cuts is None or cuts <= max_cuts, f"it has {cuts} cuts")
        steps = np.r_[np.eye(problem.size), -np.eye(problem.size)]
        near = (points[:: len(points) // 200 + 1, None] + steps).reshape(-1, problem.size)
        added = near[within(relaxation, own, near) & ~within(problem, values, near)]
        expect(not len(added), f"it allows {brief(added[:1].ravel())}, which breaks a row or bound")


def _smooth(backend: Backend, values: Values, gamma: Any, memory: Memory | None) -> Solution:
    solution = backend.call("solve_smoothed", values=values, gamma=gamma, memory=memory)
    expect(isinstance(solution, Solution), f"it returned {solution!r}, not a Solution")
    return solution


def smoothed_solutions_are_optimal(trial: Trial) -> None:
    for backend, family in _smoothable(trial):
        problem = backend.problem
        continuous = isinstance(problem, Polyhedral) and not problem.integer.any()
        gammas: list[tuple[Any, Any]] = list(zip(GAMMAS, (None, Memory()), strict=True))
        if isinstance(problem, QuadraticProblem):
            gammas.append((read_only(np.linspace(*GAMMAS, problem.size)), None))
        for gamma, memory in gammas:
            for example in family:
                with trial.case("solve_smoothed", example.name, f"with gamma={gamma}"):
                    solution = _smooth(backend, example.values, gamma, memory)
                    if example.status != Status.INFEASIBLE:
                        _expect_stationary(example, solution.x, gamma)
                    elif continuous:
                        expect(not solution.has_x, "it has an x, but the instance is infeasible")


def _expect_stationary(example: Example, x: Floats, gamma: Any) -> None:
    """No step towards a feasible point helps: for a convex problem, that proves x optimal."""
    problem, values = example.problem, example.values
    expect(x.shape == (problem.size,), f"x has shape {x.shape}, not ({problem.size},)")
    points = _points(example)
    if isinstance(problem, Polyhedral):
        expect(within(problem, values, x), f"x = {brief(x)} breaks a row or a bound")
    elif example.points is not None:
        sums, low, high = points.sum(axis=1), points.min(axis=0), points.max(axis=0)
        inside = np.r_[x - low, high - x, x.sum() - sums.min(), sums.max() - x.sum()]
        expect(inside.min() >= -TOLERANCE, f"x = {brief(x)} lies beyond the feasible points")

    def penalised(z: Floats) -> float:
        return problem.sign * problem.objective(z, values) + float(gamma * z @ z)

    here = penalised(x)
    for point in points:
        slope = (penalised(x + STEP * (point - x)) - here) / STEP
        expect(
            slope >= -SLOPE_TOLERANCE,
            f"x = {brief(x)} is not optimal: it improves towards {brief(point)}",
        )


def gradients_match_finite_differences(trial: Trial) -> None:
    random = np.random.default_rng(0)
    for backend, family in _smoothable(trial):
        standard = isinstance(backend.problem, Polyhedral) and backend.problem.is_standard
        for example in family:
            if example.objective is None:
                continue
            for directions in _moves(example, random):
                for gamma in GAMMAS:
                    circumstance = f"by {' and '.join(directions)} with gamma={gamma}"
                    with trial.blame("smoothed_vjp", example.name, circumstance):
                        if _compare_slopes(backend, example, directions, gamma, random):
                            trial.cases.add(example.name)
            for gamma in GAMMAS if standard else ():
                with trial.blame("smoothed_vjp", example.name, f"by A with gamma={gamma}"):
                    _compare_by_matrix(backend, example.values, gamma, random)


def _is_target(problem: Problem, name: str) -> bool:
    try:
        problem.check_target(name)
    except ValueError:
        return False
    return True


def _moves(example: Example, random: np.random.Generator) -> Iterator[dict[str, Floats]]:
    """Yield random directions for the parameters that a layer could take, by their names."""
    problem, values = example.problem, example.values
    linear = isinstance(problem, Polyhedral)

    def direction(name: str) -> Floats:
        parameter, value = problem.parameter(name), values[name]
        free = (value - STEP > parameter.low) & (value + STEP < parameter.high)
        return random.uniform(-1, 1, value.shape) * free

    moves = {}
    for name in example.given or problem.parameters:
        if _is_target(problem, name) or (linear and name in problem.parameters):
            moves[name] = direction(name)
    for pair in (("row_lower", "row_upper"), ("lower", "upper")) if linear else ():
        if all(name in values for name in pair):
            # Limits that coincide can only move together.
            equal = values[pair[0]] == values[pair[1]]
            moves |= {name: moves[name] * ~equal for name in pair if name in moves}
            if equal.any() and moves.keys() & pair:
                yield dict.fromkeys(pair, direction(pair[0]) * equal)
    yield from ({name: move} for name, move in moves.items() if move.any())


def _compare_slopes(
    backend: Backend,
    example: Example,
    directions: dict[str, Floats],
    gamma: float,
    random: np.random.Generator,
) -> bool:
    """Compare along a direction. Return False where there is no slope, or none is claimed."""
    problem, values = example.problem, example.values
    cotangent = read_only(random.standard_normal(problem.size))

    def slope_at(solution: Solution) -> float:
        gradients = backend.call(
            "smoothed_vjp",
            solution=solution,
            cotangent=cotangent,
            names=list(directions),
        )
        slope = 0.0
        for name, direction in directions.items():
            if gradients is None or name not in gradients:
                raise NotImplementedError(f"it returned no gradient for {name}")
            shape = np.shape(gradients[name])
            expect(
                shape == direction.shape, f"the gradient has shape {shape}, not {direction.shape}"
            )
            slope += float(np.sum(gradients[name] * direction))
        return slope

    def height(step: float) -> float:
        moved = {
            name: problem.parameter(name).check(values[name] + step * direction)
            for name, direction in directions.items()
        }
        solution = _smooth(backend, values | moved, gamma, None)
        return float(cotangent @ solution.x) if solution.has_x else nan

    solution = _smooth(backend, values, gamma, None)
    try:
        here, slope = float(cotangent @ solution.x), slope_at(solution)
    except (NotImplementedError, ValueError):
        if all(_is_target(problem, name) for name in directions):
            raise
        return False  # It may refuse to differentiate by the constraints.
    _smooth(backend, values, 20 * gamma, None)
    expect(
        close(slope_at(solution), slope),
        "the gradient changes if other forward passes come before the backward pass",
    )
    return _expect_slope(slope, here, height)


def _compare_by_matrix(
    backend: Backend, values: Values, gamma: float, random: np.random.Generator
) -> None:
    """Check the duals by the slope that core derives from them, as A's columns are stretched."""
    problem: Any = backend.problem
    cotangent, stretch = read_only(random.standard_normal((2, problem.size)))
    solution = _smooth(backend, values, gamma, None)
    try:
        found = backend.smoothed_vjp(
            solution, cotangent, ["cost", "row_lower", "row_upper", "duals"]
        )
        by_sides, duals = found["row_lower"] + found["row_upper"], found["duals"]
    except (NotImplementedError, ValueError, KeyError):
        return  # It may refuse to differentiate by the matrix.
    change = (problem.A * stretch).tocsr()
    slope = -by_sides @ (change @ solution.x) - duals @ (change @ found["cost"])

    def height(step: float) -> float:
        other = backend.opened_for(problem.altered(A=problem.A + step * change))
        moved = other and _smooth(other, values, gamma, None)
        return float(cotangent @ moved.x) if moved and moved.has_x else nan

    _expect_slope(float(slope), float(cotangent @ solution.x), height)


def _expect_slope(slope: float, here: float, height: Callable[[float], float]) -> bool:
    ahead, behind = (height(STEP) - here) / STEP, (here - height(-STEP)) / STEP
    difference = (ahead + behind) / 2
    allowed = SLOPE_TOLERANCE * (1 + abs(difference))
    if not abs(ahead - behind) <= allowed:  # A kink, or the edge of what is feasible.
        return False
    expect(
        abs(slope - difference) <= allowed,
        f"the gradient gives a slope of {slope:.6g}, and finite differences {difference:.6g}",
    )
    return True
