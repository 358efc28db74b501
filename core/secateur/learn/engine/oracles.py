"""An oracle for each problem of a family, as far as memory allows."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ...arrays import Floats, Indices
from ...contracts.memory import Memory
from ...contracts.offer import Outlook
from ...contracts.solution import Batch, Status
from ...dispatch.backend import Backend
from ...problems.parameters import Instances
from .family import Family, places_of
from .minibatch import Minibatch, SolveError
from .oracle import Oracle, wants_memories

Result = TypeVar("Result")

#: About what an open solver takes, in bytes: a general one, or a small algorithm that keeps nothing
#: from one solve to the next; and more for each of a problem's numbers.
_GENERAL, _SMALL, _PER_NUMBER = 500_000, 30_000, 300
#: With more instances than this for each problem, a batch for each is the faster way.
_FEW = 8


def oracle_for(problem: Any, target: str, backend: Any, **arguments: Any) -> Oracle:
    """Return the oracle for a problem, or for a list of them."""
    if isinstance(problem, list | tuple):
        problem = Family(problem, target)
    kind = FamilyOracle if isinstance(problem, Family) else Oracle
    return kind(problem, target, backend, **arguments)


class _Shelf(dict[int, Any]):
    """Solvers by place, while there is room.

    With data that comes round every epoch, making more would drop one just before it is needed.
    """

    def __init__(self, room: int) -> None:
        self._room = room

    def offer(self, place: int, solver: Oracle | Backend, size: int) -> None:
        size += _PER_NUMBER * (solver.problem.solve_size() or solver.problem.size)
        if size <= self._room:
            self[place], self._room = solver, self._room - size


class FamilyOracle(Oracle):
    """Opens a member's solver on first use, and keeps it if the budget allows.

    A small algorithm, such as that for knapsacks, has nothing to prune and keeps nothing from one
    solve to the next. So it is called directly, and even a fresh oracle may share it.
    """

    problem: Family
    uses_memories = False

    def _open(self) -> None:
        arguments = self.solver_arguments
        if arguments.get("client") is not None:
            raise ValueError("a list of problems takes no client: use workers")
        if self._given_stage is not None:
            self.first_stage = self.problem.first_stage(self._given_stage)
        self._oracles, self._small = _Shelf(self.budget // 2), _Shelf(self.budget // 2)
        self._algorithm: Backend | None = None
        first = self.first
        if self.problem.plain and "pruner" in vars(first):  # An optional one may be missing.
            binding, self._time_limit = (
                first.pruner._engine.binding,
                first.pruner._engine.time_limit,
            )
            if not binding.restated and _is_small(binding.backend):
                self._algorithm = binding.backend

    @property
    def first(self) -> Oracle:
        return self.member(0)

    def member(self, place: int) -> Oracle:
        """Return the oracle for one of the problems."""
        if (oracle := self._oracles.get(place)) is None:
            problem, budget = self.problem.members[place], self.budget // len(self.problem.members)
            own: dict[str, Any] = {"optional": self._optional, "first_stage": self._given_stage}
            own |= self.solver_arguments
            oracle = Oracle(problem, self.target, self.backend, 1, budget // 4, **own)
            self._oracles.offer(place, oracle, _GENERAL)
        return oracle

    def _solver(self, place: int) -> Oracle | Backend:
        """Return the small algorithm that the first member has, if it takes this one too."""
        if self._algorithm and not (place and place in self._oracles):
            backend = self._algorithm.opened_for(self.problem.members[place])
            if backend and _is_small(backend):
                self._small.offer(place, backend, _SMALL)
                return backend
        return self.member(place)

    def fresh(self) -> Oracle:
        oracle: Any = super().fresh()
        oracle._small = self._small
        return oracle

    def solve(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        return self._solve_at_once(instances) or self._solve_by_problem(instances)

    def _solve_at_once(self, instances: Instances) -> Batch | None:
        """Give the whole batch to a small algorithm, if it can take several problems in a call."""
        algorithm, small = self._algorithm, self._small
        if not (algorithm and algorithm.has("solve_each") and self._time_limit == np.inf):
            return None
        places = places_of(instances).tolist()
        if self._workers > 1 or len(places) > _FEW * len(set(places)):
            return None
        states, costs = [], instances.varying[self.target]
        for place in places:
            if type(solver := small.get(place) or self._solver(place)) is not Backend:
                return None
            states.append(solver.state)
        if (x := algorithm.hooks.secateur_solve_each(states=states, costs=costs)) is None:
            return None
        status = np.empty(len(x), dtype=object)
        status.fill(Status.OPTIMAL)
        return Batch(status, self.problem.objectives(x, instances), x)

    def _solve_by_problem(self, instances: Instances) -> Batch:
        costs = instances.varying[self.target]
        x, objective = np.zeros(costs.shape), np.empty(len(costs))
        status = np.empty(len(costs), dtype=object)

        def solve_group(job: tuple[Any, list[int]]) -> None:
            solver, rows = job
            problem, direct = solver.problem, type(solver) is Backend
            if direct and len(rows) == 1:
                row = rows[0]
                values = problem.instance({"cost": costs[row, : problem.size]})
                solution = solver.solve(values, None, self._time_limit)
                status[row], objective[row] = solution.status, solution.objective
                x[row, : problem.size] = solution.x if solution.has_x else np.nan
                return
            some = problem.instances({"cost": costs[rows, : problem.size]})
            batch = (
                solver.solve_batch(some, None, self._time_limit)
                if direct
                else solver.pruner.solve_instances(some)
            )
            status[rows], objective[rows] = batch.status, batch.objective
            x[rows, : problem.size] = batch.x

        groups, small = list(self.problem.groups(instances)), self._small
        for first in range(0, len(groups), 64):  # Those that are not kept last only this long.
            some = groups[first : first + 64]
            jobs = [(small.get(place) or self._solver(place), rows) for place, rows in some]
            self.for_each(solve_group, jobs)
        return Batch(status, objective, x)


def _is_small(backend: Backend) -> bool:
    plain = backend.has("solve_batch") and not wants_memories(backend.plugin)
    return plain and backend.offer.outlook is Outlook.NO_GAIN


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
        places: Any = rows, *map(slice, part.shape[1:])
        whole[places] = part
    return whole
