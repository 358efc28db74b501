"""The solver as training sees it: repeatable, and with a memory of each example."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

from ...arrays import whole_number
from ...contracts.memory import Memory
from ...contracts.solution import Batch
from ...dispatch.registry import Plugin
from ...messages import choices
from ...problems.base import Problem
from ...problems.parameters import Instances
from ...pruning.pruner import Pruner
from ...solving.solver import checked_problem
from .examples import BUDGET, Examples

#: A batch is dealt out to this many pruners. Workers only decide how many run at once, so each
#: pruner sees the same instances, and breaks ties the same way, at any number of workers.
LANES = 4
#: The first pruner solves this many instances alone, and the others start from what it learned.
HEAD_START = 32
_SOLVER_ARGUMENTS = ("time_limit", "gap", "options", "plugins", "client")


class Oracle:
    """Pruners for one problem, and the examples that they have seen. A copy starts afresh.

    Args:
        problem: What to solve.
        target: The predicted parameter.
        backend: As for `Solver`.
        workers: Threads that solve a batch, on backends that take one instance at a time.
        budget: The bytes that warm starts and cached optima may take.
        **solver_arguments: `time_limit`, `gap`, `options`, `plugins` and `client`, as for `Solver`.
    """

    def __init__(
        self,
        problem: Problem,
        target: str = "cost",
        backend: Any = None,
        workers: int = 1,
        budget: int = BUDGET,
        **solver_arguments: Any,
    ) -> None:
        workers = whole_number("workers", workers, 1)
        if unknown := solver_arguments.keys() - _SOLVER_ARGUMENTS:
            name, known = unknown.pop(), ["workers", "budget", *_SOLVER_ARGUMENTS]
            raise TypeError(f"this method has no argument {name!r}: {choices(name, known)}")
        if not isinstance(target, str):
            raise ValueError(f"target must name a parameter, not be a {type(target).__name__}")
        if target not in checked_problem(problem).parameters:
            raise ValueError(
                f"pass the predicted parameter as target=; the problem has no {target!r}: "
                + choices(target, problem.parameters)
            )
        self._pruners = [Pruner(problem, backend, timed=False, **solver_arguments)]
        self.problem, self.target, self.backend = problem, target, backend
        self.parameter = problem.parameter(target)
        self.solver_arguments = solver_arguments
        self._workers, self._budget = workers, budget
        whole = self.pruner.plugin.has("solve_batch") or solver_arguments.get("client") is not None
        self._lanes = 1 if whole else LANES
        self.uses_memories = wants_memories(self.pruner.plugin)
        numbers = problem.size + sum(p.default.size for p in problem.parameters.values())
        self.examples = Examples(budget // (1000 + 10 * numbers))

    @property
    def pruner(self) -> Pruner:
        """The first of the pruners."""
        return self._pruners[0]

    def fresh(self) -> "Oracle":
        """Return an oracle with the same settings that has seen nothing."""
        make, arguments = self.__reduce__()
        return make(*arguments)

    def forget(self) -> None:
        """Drop everything learned, as if the process had been restarted."""
        self.__dict__.update(self.fresh().__dict__)

    def solve(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        """Solve a batch, in which one memory may serve several instances."""
        lanes = min(self._lanes, len(instances) // 2)
        if lanes <= 1:
            return self.pruner.solve_instances(instances, memories)
        if len(self._pruners) == 1 and (head := HEAD_START - self.pruner.stats.solves) > 0:
            return self._solve_head(instances, memories, head)
        while len(self._pruners) < lanes:
            self._pruners.append(self.pruner.fork())
        # A memory stays in one lane, so that no two threads share it.
        owners = list(map(id, memories)) if memories else range(len(instances))
        lane_of = {owner: place % lanes for place, owner in enumerate(dict.fromkeys(owners))}
        dealt: list[list[int]] = [[] for _ in range(lanes)]
        for row, owner in enumerate(owners):
            dealt[lane_of[owner]].append(row)

        def solve_lane(pruner: Pruner, rows: Any) -> Batch:
            own = [memories[row] for row in rows] if memories else None
            return pruner.solve_instances(instances.take(rows), own)

        each = map if self._workers == 1 else _threads(self._workers, os.getpid()).map
        parts = list(each(solve_lane, self._pruners, dealt))
        solutions: list[Any] = [None] * len(instances)
        for rows, part in zip(dealt, parts, strict=True):
            for row, solution in zip(rows, part, strict=True):
                solutions[row] = solution
        return Batch.of(solutions, self.problem.size)

    def _solve_head(
        self, instances: Instances, memories: Sequence[Memory] | None, count: int
    ) -> Batch:
        """Solve the first `count` instances on the first pruner, and the rest as usual."""
        head, rest = slice(count), slice(count, None)
        parts = [self.pruner.solve_instances(instances.take(head), memories and memories[head])]
        if count < len(instances):
            parts.append(self.solve(instances.take(rest), memories and memories[rest]))
        return Batch.join(parts)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.problem, self.target, self.backend, self._workers, self._budget
        return partial(Oracle, **self.solver_arguments), arguments


@cache
def _threads(count: int, process: int) -> ThreadPoolExecutor:
    """Return a pool of threads. Those of a parent process are gone after a fork."""
    return ThreadPoolExecutor(count)


def wants_memories(plugin: Plugin) -> bool:
    """Whether a plugin's solve hooks take a memory. If not, examples need not be looked up."""
    hooks = plugin.callers.secateur_solve, plugin.callers.secateur_solve_batch
    names = {name for hook in hooks for own in hook.get_hookimpls() for name in own.argnames}
    return not names.isdisjoint({"memory", "memories"})
