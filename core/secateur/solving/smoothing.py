"""Smoothed solves in one thread, and what each leaves for its backward pass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from math import inf, nan
from typing import Any, Self

import numpy as np

from ..arrays import Floats
from ..contracts.memory import Memory
from ..contracts.solution import Batch, Solution
from ..dispatch.backend import Backend
from ..dispatch.binding import Request
from ..problems.base import Problem
from ..problems.parameters import Instances, Values
from .engine import Engine
from .executors import EXTRA, extras_of
from .solver import Solver

#: Each instance's weight of the penalty, and the most cuts that it gets.
GAMMA, MAX_CUTS = EXTRA + "gamma", EXTRA + "max_cuts"


class Tape:
    """One smoothed solve, ready to be differentiated.

    Attributes:
        backend: The one that solved. A tape that a worker sent has none until it is adopted.
        relaxation: The LP with cutting planes that was smoothed in the instance's place, if any.
    """

    def __init__(self, solution: Solution, values: Values, relaxation: Any = None) -> None:
        self.solution, self.values, self.relaxation = solution, values, relaxation
        self.backend: Backend | None = None
        self.linear: Any = None

    def __getstate__(self) -> Any:
        return self.solution, self.solution.evidence, self.relaxation

    def __setstate__(self, state: Any) -> None:
        self.solution, evidence, self.relaxation = state
        self.solution.evidence, self.backend = evidence, None

    def gradients(self, cotangent: Floats, names: Sequence[str]) -> Mapping[str, Floats]:
        """Differentiate `cotangent @ x` by each named parameter."""
        assert self.backend is not None
        if self.linear:
            cotangent = to_columns(self.linear, cotangent, self.values)
        return self.backend.smoothed_vjp(self.solution, cotangent, names)


def to_columns(linear: Any, x: Floats, values: Values) -> Floats:
    """Give each column of a problem's linear form the entry of `x` whose cost it pays."""
    return linear.data(values | {"cost": x}).cost


def from_columns(linear: Any, x: Floats, values: Values) -> Floats:
    """Add up a linear form's columns by the entry whose cost they pay."""
    return linear.pull_back("cost", {"cost": x}, values)


class Differentiating(Engine):
    """An engine on the plugin that smooths. Its batches hold extras, so it takes only those."""

    repeatable = True
    #: The fewest instances that are worth a thread. Each thread factorises shared matrices anew.
    least = 8

    def __init__(self, problem: Problem, request: Request, time_limit: float = inf) -> None:
        super().__init__(problem, request, time_limit)
        self.problem = problem

    def fork(self) -> Self:
        """Return another such engine, for a thread."""
        return self.recipe()()

    def settled(self, instances: Instances) -> Iterator[Values]:
        """Yield each instance, once the backend has its structure."""
        for values in instances:
            self._prepare(values)
            yield values
            self._unfinished = False


class SmoothingEngine(Differentiating):
    """Answers with the penalty that `GAMMA` gives. Each solution has a `tape`.

    Args:
        cutter: Makes the solver that finds cutting planes, for batches with `MAX_CUTS`.
    """

    def __init__(
        self, problem: Problem, request: Request, cutter: Callable[[], Solver] | None = None
    ) -> None:
        super().__init__(problem, request)
        self._make_cutter = cutter
        self.least = 1 if cutter else self.least  # Cuts take far longer than any of that.

    def recipe(self) -> Callable[..., Any]:
        return partial(type(self), self.problem, self.binding.request, self._make_cutter)

    @cached_property
    def _cutter(self) -> Solver:
        assert self._make_cutter is not None
        return self._make_cutter()

    def solve_instances(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        instances, extras = extras_of(instances)
        gammas = extras[GAMMA].tolist() if extras[GAMMA].ndim == 1 else extras[GAMMA]
        solutions = []
        for row, values in enumerate(self.settled(instances)):
            relaxation = self._cut(values, extras[MAX_CUTS][row]) if MAX_CUTS in extras else None
            backend = self._backend_for(relaxation)
            if relaxation is None:
                memory = memories[row] if memories else None
                found = backend.solve_smoothed(values, gammas[row], memory)
            else:
                found = backend.solve_smoothed(relaxation.instance({}), gammas[row], None)
            tape = self._bound(Tape(found, values, relaxation), backend)
            x = found.x if found.has_x else None
            if x is not None and tape.linear:
                x = from_columns(tape.linear, x, values)
            solutions.append(Solution(found.status, nan, x, found.work, tape=tape))
        return Batch.of(solutions, self.problem.size)

    def adopt(self, tapes: Sequence[Tape], instances: Instances) -> None:
        """Give tapes that were made in another process a backend in this one."""
        for values, tape in zip(self.settled(extras_of(instances)[0]), tapes, strict=True):
            tape.values = values
            self._bound(tape, self._backend_for(tape.relaxation))

    def _cut(self, values: Values, most: float) -> Any:
        return self._cutter.relaxation(values, max_cuts=int(most) if np.isfinite(most) else None)

    def _backend_for(self, relaxation: Any) -> Backend:
        return self.binding.backend if relaxation is None else self.binding.request.open(relaxation)

    def _bound(self, tape: Tape, backend: Backend) -> Tape:
        tape.backend, tape.linear = backend, backend.problem if self.binding.restated else None
        return tape
