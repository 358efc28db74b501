"""`sc.Solver`: full solves on a warm backend."""

import os
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from functools import partial
from math import inf
from numbers import Real
from typing import Any

from ..arrays import whole_number
from ..contracts.memory import Memory
from ..contracts.offer import Settings
from ..contracts.solution import Batch, Solution
from ..dispatch.binding import Request
from ..dispatch.registry import Plugin, Plugins
from ..problems.base import Problem, checked_problem
from ..problems.parameters import Instances
from .engine import Engine
from .executors import Executor, checked_client, executor_for
from .relaxation import Relaxed


class Solver:
    """Solves each instance of one problem in full. Threads that share it take turns.

    Args:
        problem: What to solve.
        backend: A plugin's name, or an object with hooks. None picks the best one installed.
        time_limit: Seconds for each instance. A solve that it stops has the status `limit`.
        gap: The relative gap at which a MIP may stop, with the status `approximate`.
        options: The backend's own options.
        plugins: The plugins to choose from, if not the installed ones.
        client: A `dask.distributed` client, whose workers then solve the batches.
    """

    def __init__(
        self,
        problem: Problem,
        backend: Any = None,
        *,
        time_limit: float | None = None,
        gap: float | None = None,
        options: Mapping[str, Any] | None = None,
        plugins: Plugins | None = None,
        client: Any = None,
    ) -> None:
        self._client = checked_client(client)
        self._arguments = {
            "backend": backend,
            "time_limit": time_limit,
            "gap": gap,
            "options": options,
            "plugins": plugins,
        }
        settings = Settings(gap=_not_negative("gap", gap, 0.0), options=dict(options or {}))
        self._engine = self._new_engine(
            checked_problem(problem),
            Request(backend, settings, plugins),
            _not_negative("time_limit", time_limit, inf),
        )
        self._executor: Executor | None = None
        self._lock = threading.RLock()  # A signal handler or a wrapper may save in mid-solve.
        _SOLVERS.add(weakref.ref(self, _SOLVERS.discard))

    def _new_engine(self, problem: Problem, request: Request, time_limit: float) -> Engine:
        return Engine(problem, request, time_limit)

    @property
    def problem(self) -> Problem:
        """What it solves: the problem that it was made with, or has followed since."""
        return self._engine.binding.problem

    @property
    def backend(self) -> str:
        """The name of the backend in use."""
        return self.plugin.name

    @property
    def plugin(self) -> Plugin:
        """That backend's plugin, which knows its version and its hooks."""
        return self._engine.binding.backend.plugin

    @property
    def reason(self) -> str:
        """Why that backend takes the problem."""
        return self._engine.binding.backend.offer.reason

    def solve(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Solution:
        """Solve one instance, given by keyword or as one dict.

        A parameter left out has the problem's own value, never that of the previous call. So has
        `A`, which gives another matrix of the same shape; and a quadratic problem's `Q`.
        """
        given, engine = named if values is None else _merge(values, named), self._engine
        with self._lock:
            return engine.solve(engine.binding.problem.instance(given, True))

    def solve_batch(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Batch:
        """Solve several instances. Parameters have a leading axis, or are shared by all."""
        given = named if values is None else _merge(values, named)
        with self._lock:
            return self.solve_instances(self.problem.instances(given, matrices=True))

    def solve_instances(
        self, instances: Instances, memories: Sequence[Memory] | None = None
    ) -> Batch:
        """Solve a batch that `problem.instances` has checked, optionally with a memory each."""
        if not len(instances):
            return Batch.of([], self.problem.size)
        with self._lock:
            self._executor = self._executor or executor_for(self._engine, self._client)
            return self._executor.solve_instances(instances, memories)

    def follow(self, problem: Problem) -> None:
        """Go on with another problem, such as one with rows or columns added or removed.

        What was learned carries over by the names of rows and columns, or by position where
        either problem has none. The backend stays, unless the problem is of another kind.
        """
        with self._lock:
            self._executor = None  # Copies on a cluster start anew, from what this one knows.
            self._engine.follow(checked_problem(problem))

    def relaxation(
        self, values: Mapping[str, Any] | None = None, /, max_cuts: int | None = None, **named: Any
    ) -> Relaxed:
        """Return one instance as an LP; for a MIP, with up to `max_cuts` cutting planes.

        A quadratic problem gives a QP, and no cuts.
        """
        given = named if values is None else _merge(values, named)
        max_cuts = None if max_cuts is None else whole_number("max_cuts", max_cuts)
        with self._lock:
            return self._engine.relax(self.problem.instance(given, True), max_cuts)

    def __reduce__(self) -> tuple[Any, ...]:
        # Solver libraries and clients do not pickle, so a copy starts cold and solves by itself.
        return partial(type(self), **self._arguments), (self.problem,)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.problem!r}, backend={self.backend!r})"


# Not a WeakSet, whose callback is Python code, in which a Ctrl-C would be lost.
_SOLVERS: set[weakref.ref[Solver]] = set()


def _recover_from_fork() -> None:
    for solver in filter(None, [alive() for alive in list(_SOLVERS)]):
        # Other threads do not survive a fork: neither the client's, nor one that was solving.
        solver._client = solver._executor = None
        solver._lock = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_recover_from_fork)


def _merge(values: Mapping[str, Any], named: Mapping[str, Any]) -> Mapping[str, Any]:
    if type(values) is dict and not named:
        return values
    if not isinstance(values, Mapping):
        raise ValueError("pass parameters by name, as in solve(cost=c), or in one dict")
    if twice := values.keys() & named.keys():
        raise ValueError(f"{', '.join(twice)} is given both in the dict and by keyword")
    return {**values, **named}


def _not_negative(name: str, value: Any, default: float) -> float:
    if value is None:
        return default
    if not isinstance(value, Real) or not float(value) >= 0:
        raise ValueError(f"{name} must be a number, zero or more, not {value!r}")
    return float(value)
