"""Solves in one thread, on a backend that is kept in step with the instances."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..contracts.memory import Memory
from ..contracts.solution import Batch, Solution
from ..dispatch.binding import Binding, Move, Request
from ..problems.base import Problem
from ..problems.parameters import Instances, Values
from .relaxation import Relaxed, Relaxer


class Engine:
    """Answers in full. Another way to answer overrides the methods from `answer` on.

    Attributes:
        repeatable: Whether its copies must see the same instances with any number of workers.
    """

    repeatable = False

    def __init__(self, problem: Problem, request: Request, time_limit: float) -> None:
        self.binding, self.time_limit = Binding(problem, request), time_limit
        self._relaxer: Relaxer | None = None
        self._unfinished = False

    def solve(self, values: Values) -> Solution:
        """Solve one checked instance."""
        binding = self.binding
        if self._unfinished or len(values) != binding.width:
            self._prepare(values)
        self._unfinished = True
        solution = binding.latest = self.answer(values)
        self._unfinished = False
        return binding.held.from_linear(solution) if binding.restated else solution

    def solve_instances(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        """Solve a checked batch."""
        problem = self.binding.problem
        structure = instances.varying.keys() - problem.parameters.keys()
        if not (problem.rigid and structure <= self.binding.backend.offer.reads):
            return Batch.of(list(map(self.solve, instances)), problem.size)
        self._prepare(instances.merged())
        batch = self.answer_batch(instances, memories)
        self._unfinished = False
        if self.binding.restated:
            return Batch.of(list(map(self.binding.held.from_linear, batch)), problem.size)
        return batch

    def follow(self, problem: Problem) -> None:
        """Go on with another problem."""
        self._prepare(None)
        self.moved(self.binding.follow(problem))
        self._unfinished = False

    def relax(self, values: Values, max_cuts: int | None) -> Relaxed:
        """Return one checked instance as an LP."""
        problem = self.binding.problem.with_structure(values)
        self._prepare(None)
        if self._relaxer is None or self._relaxer.problem is not problem:
            self._relaxer = Relaxer(problem, self.binding.backend)
        relaxation = self._relaxer.relax(values, max_cuts, self.time_limit)
        self._unfinished = False
        return relaxation

    def _prepare(self, values: Values | None) -> None:
        """Begin a call, after recovering from one that did not finish."""
        if self._unfinished:
            self._relaxer = None
            self.recover()
        self._unfinished = True
        unsettled = values is not None and len(values) != self.binding.width
        if values is not None and unsettled and (move := self.binding.settle(values)):
            self.moved(move)

    def answer(self, values: Values, memory: Memory | None = None) -> Solution:
        """Solve an instance of the backend's problem."""
        binding = self.binding
        return binding.backend.solve(values, memory or binding.warm_start, self.time_limit)

    def answer_batch(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        """Solve a batch of them."""
        if memories is None and (start := self.binding.warm_start):
            memories = [start] * len(instances)
        return self.binding.backend.solve_batch(instances, memories, self.time_limit)

    def moved(self, move: Move | None) -> None:
        """Catch up with a change that the binding has followed; None if it started anew."""

    def recover(self) -> None:
        """Open the backend anew after an exception, such as Ctrl-C, left it half way through."""
        self.binding.reopen()
        self.moved(None)

    def recipe(self) -> Callable[..., Any]:
        """Return what makes a copy of this engine in another process."""
        return partial(type(self), self.binding.problem, self.binding.request, self.time_limit)

    def report(self, last: bool) -> Any:
        """In a copy, after a piece of a batch: return what the original should `absorb`."""

    def absorb(self, report: Any) -> None:
        """Take in a copy's report."""
