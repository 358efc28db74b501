"""CaVE (Tang and Khalil, 2024): aligning predictions with the cone of the best decision."""

from collections import defaultdict
from typing import Any

import numpy as np

from ...arrays import Floats, Indices, read_only
from ...problems.base import Problem
from ...problems.linear import LinearProblem
from ...problems.path import ShortestPath
from ..engine.minibatch import USABLE, Minibatch, SolveError
from ..loss import Loss, row_dots
from .smoothed import Smoother

#: A row or a bound is tight within this.
TIGHT = 1e-6


class CaVE(Loss):
    """One minus the cosine between the predicted improving direction and its projection onto the
    cone of the constraints that are tight at the best decision. It can imitate decisions.

    It needs explicit rows, is meant for binary programs, and solves the problem only for the truth.

    Args:
        inner: The share by which the projection is moved towards the middle of the cone. At 0,
            training stops on the cone's boundary, where the best decision only ties with others.
    """

    imitates = True

    def __init__(self, problem: Problem, inner: float = 0.2, **arguments: Any) -> None:
        super().__init__(problem, **arguments)
        if not 0 <= inner <= 1:
            raise ValueError(f"inner must be a share from 0 to 1, not {inner!r}")
        self.inner = inner
        self._columns: Any = slice(None)
        linear: Any = problem
        if isinstance(problem, ShortestPath) and problem.directed:
            linear, self._columns = problem.as_linear(), problem.arcs.edge
        if not isinstance(linear, LinearProblem):
            raise ValueError(f"CaVE needs explicit rows or a directed graph, not {problem!r}")
        self._linear, self._trip = linear, problem
        self._use(linear)

    def _use(self, linear: LinearProblem) -> None:
        """Take the cones' normals from this problem's matrix."""
        self._held = linear
        norms = np.sqrt((linear.A * linear.A).sum(axis=1))
        self._normals = (linear.A * (1 / np.where(norms > 0, norms, 1))[:, None]).T.tocsr()
        self._cone = LinearProblem(0.0, linear.A)
        self._projector = Smoother(self._cone, None, self.oracle.solver_arguments.get("plugins"))

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        linear, problem = self._linear, self.oracle.problem
        if linear is not problem:
            return self._align_trips(minibatch)
        if linear.rigid:
            return self._align(minibatch, np.arange(len(minibatch)))
        parts = []
        for row, values in enumerate(minibatch.exactly_at(minibatch.predicted)):
            if (held := linear.with_structure(values, self._held)) is not self._held:
                self._use(held)
            parts.append(self._align(minibatch, np.array([row])))
        losses, gradients = zip(*parts, strict=True)
        return np.concatenate(losses), np.concatenate(gradients)

    def _align_trips(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        """Evaluate routes. Each pair of ends has a flow problem of its own."""
        problem: Any = self.oracle.problem
        instances, trips = minibatch.exactly_at(minibatch.predicted), defaultdict(list)
        for row, values in enumerate(instances):
            trips[problem.ends(values)].append(row)
        losses, gradients = np.empty(len(minibatch)), np.empty_like(minibatch.predicted)
        for rows in trips.values():
            if (trip := problem.with_structure(instances[rows[0]], self._trip)) is not self._trip:
                self._trip, self._linear, self._columns = trip, trip.as_linear(), trip.arcs.edge
                self._use(self._linear)
            losses[rows], gradients[rows] = self._align(minibatch, np.array(rows))
        return losses, gradients

    def _align(self, minibatch: Minibatch, rows: Indices) -> tuple[Floats, Floats]:
        """Evaluate some examples, which share the matrix in use."""
        linear, predicted = self._linear, minibatch.predicted[rows]
        x = minibatch.best[rows][:, self._columns]
        values = minibatch.exactly_at(predicted, rows).merged()
        data, activity = linear.data(values), (self._cone.A @ x.T).T
        tight = {
            "row_lower": activity <= data.row_lower + TIGHT,
            "row_upper": activity >= data.row_upper - TIGHT,
            "lower": x <= data.lower + TIGHT,
            "upper": x >= data.upper - TIGHT,
        }
        length = _lengths(data.cost)
        direction = -linear.sign * data.cost / length
        goal = _unit(direction - self._feasible_part(minibatch, rows, direction, tight))
        if self.inner:
            goal = _unit((1 - self.inner) * goal + self.inner * self._middle(tight))
        cosine = row_dots(direction, goal)
        by_cost = linear.sign * (goal - cosine[:, None] * direction) / length
        return 1 - cosine, linear.pull_back(self.oracle.target, {"cost": by_cost}, values)

    def _middle(self, tight: dict[str, Any]) -> Floats:
        """Return a direction inside each cone: a sum of the tight constraints' normals.

        Where most variables are zero, their bounds would outvote the rows, and a knapsack would
        learn to stay part empty. So each row also makes up for the bounds' pull against it.
        """
        sides = 1.0 * tight["row_upper"] - tight["row_lower"]
        bounds = 1.0 * tight["upper"] - tight["lower"]
        against = np.maximum(-sides * (bounds @ self._normals), 0)
        return _unit(bounds + (sides * (1 + against)) @ self._normals.T)

    def _feasible_part(
        self, minibatch: Minibatch, rows: Indices, direction: Floats, tight: dict[str, Any]
    ) -> Floats:
        """Project each direction onto the feasible moves. What is left lies in the cone."""
        limits = {
            name: read_only(np.where(flags, 0.0, -np.inf if "lower" in name else np.inf))
            for name, flags in tight.items()
        }
        cones = self._cone.instances({}, limits | {"cost": read_only(-direction)})
        examples, moves = minibatch.examples, []
        for index, values in zip(rows.tolist(), cones, strict=True):
            solve = self._projector.solve(
                values, 0.5, examples[index].smoothed if examples else None
            )
            if solve.status not in USABLE:
                raise SolveError(index, solve.status, "the projection onto its cone")
            moves.append(solve.x)
        return np.array(moves)


def _lengths(rows: Floats) -> Floats:
    lengths = np.sqrt(row_dots(rows, rows))
    return np.where(lengths > 0, lengths, 1.0)[:, None]


def _unit(rows: Floats) -> Floats:
    return rows / np.maximum(_lengths(rows), 1e-6)
