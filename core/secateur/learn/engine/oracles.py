"""An oracle for each problem of a family, as far as memory allows."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ...arrays import Floats, Indices
from ...contracts.memory import Memory
from ...contracts.offer import Outlook
from ...contracts.solution import Batch
from ...problems.parameters import Instances
from .family import Family
from .minibatch import Minibatch, SolveError
from .oracle import Oracle

Result = TypeVar("Result")

#: About what an open solver takes, in bytes: a general one, or a small algorithm that keeps nothing
#: from one solve to the next; and more for each of a problem's numbers.
_GENERAL, _SMALL, _PER_NUMBER = 500_000, 30_000, 300


def oracle_for(problem: Any, target: str, backend: Any, **arguments: Any) -> Oracle:
    """Return the oracle for a problem, or for a list of them."""
    if isinstance(problem, list | tuple):
        problem = Family(problem, target)
    kind = FamilyOracle if isinstance(problem, Family) else Oracle
    return kind(problem, target, backend, **arguments)


class _Shelf(dict[int, Oracle]):
    """Oracles by place, while there is room.

    With data that comes round every epoch, making more would drop one just before it is needed.
    """

    def __init__(self, room: int) -> None:
        self._room = room

    def offer(self, place: int, oracle: Oracle, size: int) -> None:
        size += _PER_NUMBER * (oracle.problem.solve_size() or oracle.problem.size)
        if size <= self._room:
            self[place], self._room = oracle, self._room - size


class FamilyOracle(Oracle):
    """Opens a member's oracle on first use, and keeps it if the budget allows."""

    problem: Family
    uses_memories = False

    def _open(self) -> None:
        if self.solver_arguments.get("client") is not None:
            raise ValueError("a list of problems takes no client: use workers")
        if self._given_stage is not None:
            self.first_stage = self.problem.first_stage(self._given_stage)
        self._general, self._small = _Shelf(self.budget // 2), _Shelf(self.budget // 2)
        self.member(0)

    @property
    def first(self) -> Oracle:
        return self.member(0)

    def member(self, place: int) -> Oracle:
        """Return the oracle for one of the problems."""
        if oracle := self._small.get(place) or self._general.get(place):
            return oracle
        problem, budget = self.problem.members[place], self.budget // len(self.problem.members)
        own: dict[str, Any] = {"optional": self._optional, "first_stage": self._given_stage}
        own |= self.solver_arguments
        oracle = Oracle(problem, self.target, self.backend, 1, budget // 4, **own)
        if self.first_stage is None and _keeps_nothing(oracle):
            self._small.offer(place, oracle, _SMALL)
        else:
            self._general.offer(place, oracle, _GENERAL)
        return oracle

    def fresh(self) -> Oracle:
        oracle: Any = super().fresh()
        oracle._small = self._small
        return oracle

    def solve(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        costs = instances.varying[self.target]
        x, objective = np.zeros(costs.shape), np.empty(len(costs))
        status = np.empty(len(costs), dtype=object)

        def solve_group(job: tuple[Oracle, list[int]]) -> None:
            oracle, rows = job
            size = oracle.problem.size
            if len(rows) > 1:
                batch = oracle.pruner.solve_batch(cost=costs[rows, :size])
                status[rows], objective[rows], x[rows, :size] = (
                    batch.status,
                    batch.objective,
                    batch.x,
                )
                return
            row = rows[0]
            solution = oracle.pruner.solve(cost=costs[row, :size])
            status[row], objective[row] = solution.status, solution.objective
            x[row, :size] = solution.x if solution.has_x else np.nan

        groups = list(self.problem.groups(instances))
        for first in range(0, len(groups), 64):  # Those that are not kept last only this long.
            some = groups[first : first + 64]
            self.for_each(solve_group, [(self.member(place), rows) for place, rows in some])
        return Batch(status, objective, x)


def _keeps_nothing(oracle: Oracle) -> bool:
    """Whether it has a plain algorithm, whose choice among ties owes nothing to earlier solves."""
    if oracle._optional or oracle.uses_memories:
        return False
    backend = oracle.pruner._engine.binding.backend
    return backend.has("solve_batch") and backend.offer.outlook is Outlook.NO_GAIN


def by_problem(
    minibatch: Minibatch, function: Callable[[Minibatch], Result]
) -> list[tuple[Indices, Result]]:
    """Call a function on the examples of each problem of a family. Return those rows with it."""
    oracle, results = minibatch.oracle, []
    assert isinstance(oracle, FamilyOracle)
    for place, listed in oracle.problem.groups(minibatch.exactly_at(minibatch.predicted)):
        rows = np.array(listed)
        try:
            results.append((rows, function(minibatch.part(oracle.member(place), rows))))
        except SolveError as error:
            raise SolveError(listed[error.index], *error.args[1:]) from None
    return results


def joined(parts: Sequence[tuple[Indices, Floats]], shape: tuple[int, ...]) -> Floats:
    """Put the results for some rows each in one array, padded with zeros."""
    whole = np.zeros(shape)
    for rows, part in parts:
        whole[(rows, *map(slice, part.shape[1:]))] = part
    return whole
