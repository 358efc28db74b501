"""The solver as training sees it: repeatable, and with a memory of each example."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, TypeVar

from ...arrays import Mask, whole_number
from ...contracts.memory import Memory
from ...contracts.solution import Batch
from ...dispatch.registry import Plugin, PluginError
from ...messages import choices
from ...problems.base import Problem, checked_problem
from ...problems.parameters import Instances
from ...problems.path import ShortestPath
from ...problems.polyhedron import Polyhedral
from ...pruning.pruner import Pruner
from ...solving.executors import Executor, Threads, checked_client, executor_for, in_threads
from .examples import BUDGET, Examples
from .first_stage import as_mask, check_objective_target, unlimited, with_matrix_parameter

Made = TypeVar("Made")

#: Below this size, a batch of two-stage solves is too quick to be worth dealing out in small lanes.
_SMALL = 5000
_SOLVER_ARGUMENTS = ("time_limit", "gap", "options", "plugins", "client")


class Oracle:
    """Pruners for one problem, and the examples that they have seen. A copy starts afresh.

    Args:
        problem: What to solve.
        target: The predicted parameter.
        backend: As for `Solver`.
        workers: Threads that solve a batch, on backends that take one instance at a time.
        budget: The bytes that warm starts and cached optima may take.
        first_stage: The variables that are fixed before the truth is known, if not all are. Regret
            is then that after solving for the rest again.
        optional: Whether the method may never solve exactly. That no plugin can is then an error
            only on the first such solve.
        matrices: Whether the method takes whole matrices, such as `A`, among known parameters.
        **solver_arguments: `time_limit`, `gap`, `options`, `plugins` and `client`, as for `Solver`.
    """

    def __init__(
        self,
        problem: Problem,
        target: str = "cost",
        backend: Any = None,
        workers: int = 1,
        budget: int = BUDGET,
        optional: bool = False,
        matrices: bool = False,
        first_stage: Any = None,
        **solver_arguments: Any,
    ) -> None:
        workers = whole_number("workers", workers, 1)
        if unknown := solver_arguments.keys() - _SOLVER_ARGUMENTS:
            name, known = unknown.pop(), ["workers", "budget", "first_stage", *_SOLVER_ARGUMENTS]
            raise TypeError(f"this method has no argument {name!r}: {choices(name, known)}")
        if not isinstance(target, str):
            advice = "; a route's goes in known={'source': ..., 'target': ...}"
            raise ValueError(
                f"target must name a parameter, not be a {type(target).__name__}"
                + advice * isinstance(problem, ShortestPath)
            )
        checked_problem(problem)
        if target == "A" and isinstance(problem, Polyhedral) and problem.is_standard:
            problem = with_matrix_parameter(problem)
        if target not in problem.parameters:
            raise ValueError(
                f"pass the predicted parameter as target=; the problem has no {target!r}: "
                + choices(target, problem.parameters)
            )
        self.problem, self.target, self.backend = problem, target, backend
        self.parameter = problem.parameter(target).as_target()
        self.solver_arguments = solver_arguments
        self._companions: dict[Any, Any] = {}
        self._workers, self.budget, self._optional = workers, budget, optional
        self.matrices = matrices
        self._crew: tuple[Any, Executor] | None = None
        self.first_stage: Mask | None = None
        self._given_stage = copy.deepcopy(first_stage)
        self._staged = first_stage is not None
        self._open()
        numbers = problem.size + sum(p.default.size for p in problem.parameters.values())
        self.examples = Examples(budget // (1000 + 10 * numbers))

    def _open(self) -> None:
        """Find the first stage and the backend, so that a fault in either shows at once."""
        if self._given_stage is not None:
            self.first_stage = as_mask(self.problem, self._given_stage)
            self.parameter = unlimited(self.parameter)
        with suppress(*[PluginError] if self._optional and self.backend is None else []):
            _ = self.pruner

    @property
    def first(self) -> "Oracle":
        """This oracle; or, if it stands for several problems, that of the first."""
        return self

    @cached_property
    def pruner(self) -> Pruner:
        """The first of the pruners."""
        return Pruner(self.problem, self.backend, timed=False, **self.solver_arguments)

    @cached_property
    def uses_memories(self) -> bool:
        """Whether examples need to be looked up for a solve."""
        return not self._screens and wants_memories(self.pruner.plugin)

    @cached_property
    def _screens(self) -> bool:
        """Whether sides move in a continuous problem, where known bases beat own warm starts."""
        return self._staged and self.problem.solve_size() is not None

    @cached_property
    def _executor(self) -> Executor:
        clustered = self.solver_arguments.get("client") is not None
        whole = clustered or self.pruner.plugin.has("solve_batch")
        small = self._screens and (self.problem.solve_size() or 0) < _SMALL
        return (
            self.pruner if whole else Threads(self.pruner, self._workers, least=64 if small else 2)
        )

    def crew(self, recipe: Callable[[], Any]) -> tuple[Any, Executor]:
        """Return the method's own engine, made on first use, and what deals batches to its kind."""
        if self._crew is None:
            engine, client = recipe(), checked_client(self.solver_arguments.get("client"))
            threads = Threads(engine, self._workers, 0, engine.least)
            self._crew = engine, executor_for(engine, client) if client else threads
        return self._crew

    def companion(self, make: Callable[["Oracle"], Made]) -> Made:
        """Return `make(self)`, which is made once and lasts until the oracle forgets."""
        if make not in self._companions:
            self._companions[make] = make(self)
        return self._companions[make]

    def alike(self, problem: Problem) -> "Oracle":
        """Return an oracle for a problem derived from this one, on the same backend if it can."""
        oracle, arguments = None, self.solver_arguments
        if isinstance(self.backend, str) or self.backend is None:
            with suppress(PluginError):
                oracle = Oracle(problem, "cost", self.backend, self._workers, **arguments)
        if oracle is None:
            arguments = {name: value for name, value in arguments.items() if name != "options"}
            oracle = Oracle(problem, "cost", None, self._workers, **arguments)
        oracle._staged = True
        return oracle

    def check_target(self) -> None:
        """Raise ValueError unless decisions for predictions can be judged under the truth."""
        if self.first_stage is None:
            check_objective_target(self.problem, self.target)

    def for_each(self, function: Callable[[Any], None], jobs: Sequence[Any]) -> None:
        """Do some jobs on the oracle's threads."""
        in_threads(self._workers if len(jobs) > 1 else 1, function, jobs)

    def fresh(self) -> "Oracle":
        """Return an oracle with the same settings that has seen nothing."""
        make, arguments = self.__reduce__()
        return make(*arguments)

    def forget(self) -> None:
        """Drop everything learned, as if the process had been restarted."""
        self.__dict__ = self.fresh().__dict__

    def solve(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        """Solve a batch, in which one memory may serve several instances."""
        return self._executor.solve_instances(instances, memories)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.problem, self.target, self.backend, self._workers, self.budget
        own: dict[str, Any] = {"optional": self._optional, "matrices": self.matrices}
        own["first_stage"] = self._given_stage
        return partial(type(self), **own, **self.solver_arguments), arguments


def wants_memories(plugin: Plugin) -> bool:
    """Whether a plugin's solve hooks take a memory. If not, examples need not be looked up."""
    hooks = plugin.callers.secateur_solve, plugin.callers.secateur_solve_batch
    names = {name for hook in hooks for own in hook.get_hookimpls() for name in own.argnames}
    return not names.isdisjoint({"memory", "memories"})
