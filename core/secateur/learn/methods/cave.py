"""CaVE (Tang and Khalil, 2024): aligning predictions with the cone of the best decision."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from ...arrays import Floats, read_only
from ...contracts.memory import Memory
from ...contracts.solution import Batch, Solution
from ...dispatch.backend import Backend
from ...dispatch.binding import Request
from ...problems.base import Problem
from ...problems.linear import LinearProblem
from ...problems.parameters import Instances, Values
from ...solving.executors import EXTRA, Executor, extras_of, share
from ...solving.smoothing import Differentiating, from_columns, to_columns
from ..engine.minibatch import USABLE, Minibatch, SolveError
from ..engine.oracle import Oracle
from ..engine.smoother import smoothing_request
from ..loss import Loss, row_dots

#: A row or a bound is tight within this.
TIGHT = 1e-6
_BEST, _INNER = EXTRA + "best", EXTRA + "inner"


class CaVE(Loss):
    """One minus the cosine between the predicted improving direction and its projection onto the
    cone of the constraints that are tight at the best decision. It can imitate decisions.

    It needs explicit rows, is meant for binary programs, and solves the problem only for the truth.

    Args:
        inner: The share by which the projection is moved towards the middle of the cone. At 0,
            training stops on the cone's boundary, where the best decision only ties with others.
    """

    imitates = explicit = True

    def __init__(self, problem: Problem, inner: float = 0.2, **arguments: Any) -> None:
        super().__init__(problem, **arguments)
        if not 0 <= inner <= 1:
            raise ValueError(f"inner must be a share from 0 to 1, not {inner!r}")
        self.inner = inner
        _executor(self.oracle.first)

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        given = minibatch.exactly_at(minibatch.predicted)
        given.varying |= {_BEST: minibatch.best, _INNER: np.full(len(minibatch), self.inner)}
        executor = _executor(minibatch.oracle)
        batch = executor.solve_instances(given, minibatch.smoothing_memories)
        for index, status in enumerate(batch.status):
            if status not in USABLE:
                raise SolveError(index, status, "the projection onto its cone")
        return batch.objective, np.array([answer.details["gradient"] for answer in batch])


def _executor(oracle: Oracle) -> Executor:
    return oracle.crew(oracle.companion(_recipe))[1]


def _recipe(oracle: Oracle) -> Any:
    problem = oracle.problem
    linear = problem if isinstance(problem, LinearProblem) else problem.as_linear()
    if linear is None or (linear is not problem and _shares_columns(linear)):
        raise ValueError(f"CaVE needs explicit rows or a directed graph, not {problem!r}")
    return partial(_Aligner, problem, smoothing_request(oracle), oracle.target)


def _shares_columns(linear: LinearProblem) -> bool:
    """Whether an entry of x stands for several columns, so that x does not say which are tight."""
    return bool((from_columns(linear, np.ones(linear.size), linear.instance({})) > 1).any())


class _Aligner(Differentiating):
    """Answers each instance with its loss as the objective, and that loss's `gradient`."""

    def __init__(self, problem: Problem, request: Request, target: str) -> None:
        super().__init__(problem, request)
        self._target = target
        self._cones: _Cones | None = None

    def recipe(self) -> Any:
        return partial(type(self), self.problem, self.binding.request, self._target)

    def solve_instances(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        instances, extras = extras_of(instances)
        backends = [self.binding.backend for _ in self.settled(instances)]
        answers: list[Solution] = []
        for backend, run in groupby(backends):
            rows = len(answers) + np.arange(len(list(run)))
            cones, self._cones = self._cones, None  # After an exception they are opened anew.
            if cones is None or cones.backend is not backend:
                cones = _Cones(backend)
            some = instances if len(rows) == len(backends) else instances.take(rows)
            values, x = some.merged(), extras[_BEST][rows]
            x = to_columns(backend.problem, x, values) if self.binding.restated else x
            answers += cones.align(
                values, x, extras[_INNER][0], self._target, share(memories, rows)
            )
            self._cones = cones
        return Batch.of(answers, self.problem.size)


class _Cones:
    """The cones of the decisions of one backend's linear problem."""

    def __init__(self, backend: Backend) -> None:
        linear: Any = backend.problem
        self.backend, self._linear = backend, linear
        norms = np.sqrt((linear.A * linear.A).sum(axis=1))
        self._normals = (linear.A * (1 / np.where(norms > 0, norms, 1))[:, None]).T.tocsr()
        self._projector: Any = backend.opened_for(LinearProblem(0.0, linear.A))

    def align(
        self, values: Values, x: Floats, inner: float, target: str, memories: list[Memory] | None
    ) -> Iterator[Solution]:
        """Evaluate some examples at their best decisions."""
        linear = self._linear
        data, activity = linear.data(values), (linear.A @ x.T).T
        tight = {
            "row_lower": activity <= data.row_lower + TIGHT,
            "row_upper": activity >= data.row_upper - TIGHT,
            "lower": x <= data.lower + TIGHT,
            "upper": x >= data.upper - TIGHT,
        }
        cost = np.broadcast_to(data.cost, x.shape)
        length = _lengths(cost)
        direction = -linear.sign * cost / length
        moves = self._feasible_part(direction, tight, memories)
        goal = _unit(direction - moves.x)
        if inner:
            goal = _unit((1 - inner) * goal + inner * self._middle(tight))
        cosine = row_dots(direction, goal)
        by_cost = linear.sign * (goal - cosine[:, None] * direction) / length
        gradients = linear.pull_back(target, {"cost": by_cost}, values)
        for status, loss, gradient in zip(moves.status, 1 - cosine, gradients, strict=True):
            yield Solution(status, loss, gradient=gradient)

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
        self, direction: Floats, tight: dict[str, Any], memories: list[Memory] | None
    ) -> Batch:
        """Project each direction onto the feasible moves. What is left lies in the cone."""
        limits = {
            name: read_only(np.where(flags, 0.0, -np.inf if "lower" in name else np.inf))
            for name, flags in tight.items()
        }
        cones = self._projector.problem.instances({}, limits | {"cost": read_only(-direction)})
        moves = [
            self._projector.solve_smoothed(values, 0.5, memories[row] if memories else None)
            for row, values in enumerate(cones)
        ]
        return Batch.of(moves, direction.shape[1])


def _lengths(rows: Floats) -> Floats:
    lengths = np.sqrt(row_dots(rows, rows))
    return np.where(lengths > 0, lengths, 1.0)[:, None]


def _unit(rows: Floats) -> Floats:
    return rows / np.maximum(_lengths(rows), 1e-6)
