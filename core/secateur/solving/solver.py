"""`sc.Solver`: full solves on a warm backend."""

import os
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Floats
from ..contracts.memory import Memory
from ..contracts.offer import Settings
from ..contracts.solution import Batch, Solution
from ..dispatch.backend import choose
from ..dispatch.registry import Plugin, Plugins, installed
from ..problems.base import Problem
from ..problems.linear import LinearProblem
from ..problems.parameters import Instances, Values
from .relaxation import Relaxer

if TYPE_CHECKING:
    from .cluster import Cluster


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

    _purpose = Settings()
    _timed = True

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
        self.problem = checked_problem(problem)
        self._client = _checked_client(client)
        self._cluster: Cluster | None = None
        self._time_limit = _not_negative("time_limit", time_limit, inf)
        settings = replace(
            self._purpose, gap=_not_negative("gap", gap, 0.0), options=dict(options or {})
        )
        self._arguments = {
            "backend": backend,
            "time_limit": time_limit,
            "gap": gap,
            "options": options,
            "plugins": plugins,
        }
        self._open = partial(
            choose, backend=backend, settings=settings, plugins=plugins or installed()
        )
        self._lock = threading.RLock()  # A signal handler or a wrapper may save in mid-solve.
        self._rigid = problem.rigid
        self._unfinished = False
        self._structure: Floats | None = None
        # A backend is opened anew when the structure changes, so its warm start lives out here.
        self._warm_start = None if self._rigid else Memory()
        self._relaxer: Relaxer | None = None
        self._bind(problem)
        _SOLVERS.add(self)

    def _recover(self) -> None:
        """Open the backend anew after an exception, such as Ctrl-C, left it half way through."""
        self._structure = None
        self._bind(self.problem)

    def _bind(self, problem: Problem) -> None:
        self._backend = self._open(problem)
        self._restated = self._backend.problem is not problem

    def _follow_and_solve(self, values: Values) -> Solution:
        """Solve, after opening the backend anew if this instance changes what it has compiled."""
        structure = self.problem.structure(values)
        if self._structure is None or not np.array_equal(structure, self._structure):
            name = self.backend
            self._bind(self.problem.with_structure(structure))
            self._structure = structure
            if self.backend != name:
                self._warm_start = Memory()
        return self._solve(values)

    @property
    def backend(self) -> str:
        """The name of the backend in use."""
        return self._backend.plugin.name

    @property
    def plugin(self) -> Plugin:
        """That backend's plugin, which knows its version and its hooks."""
        return self._backend.plugin

    @property
    def reason(self) -> str:
        """Why that backend takes the problem."""
        return self._backend.offer.reason

    def solve(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Solution:
        """Solve one instance, given by keyword or as one dict.

        A parameter left out has the problem's own value, never that of the previous call.
        """
        instance = self.problem.instance(named if values is None else _merge(values, named))
        with self._lock:
            if self._unfinished:
                self._recover()
            self._unfinished = True
            solution = self._solve(instance) if self._rigid else self._follow_and_solve(instance)
            self._unfinished = False
        return self.problem.from_linear(solution) if self._restated else solution

    def solve_batch(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Batch:
        """Solve several instances. Parameters have a leading axis, or are shared by all."""
        return self.solve_instances(
            self.problem.instances(named if values is None else _merge(values, named))
        )

    def solve_instances(
        self, instances: Instances, memories: Sequence[Memory] | None = None
    ) -> Batch:
        """Solve a batch that `problem.instances` has checked, optionally with a memory each."""
        if not len(instances):
            return Batch.of([], self.problem.size)
        with self._lock:
            if self._client is not None:
                return self._solve_on_cluster(instances, memories)
            if self._unfinished:
                self._recover()
            self._unfinished = True
            if self._rigid:
                batch = self._solve_batch(instances, memories)
            else:
                batch = Batch.of(
                    [self._follow_and_solve(values) for values in instances], self.problem.size
                )
            self._unfinished = False
        if self._restated:
            return Batch.of(list(map(self.problem.from_linear, batch)), self.problem.size)
        return batch

    def relaxation(
        self, values: Mapping[str, Any] | None = None, /, max_cuts: int | None = None, **named: Any
    ) -> LinearProblem:
        """Return one instance as an LP; for a MIP, with up to `max_cuts` cutting planes."""
        instance = self.problem.instance(named if values is None else _merge(values, named))
        with self._lock:
            if self._relaxer is None or not self._rigid:
                problem = self.problem
                if not self._rigid:
                    problem = problem.with_structure(problem.structure(instance))
                self._relaxer = Relaxer(problem, self._backend)
            return self._relaxer.relax(instance, max_cuts, self._time_limit)

    def _solve(self, values: Values) -> Solution:
        return self._backend.solve(values, self._warm_start, self._time_limit)

    def _solve_batch(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        return self._backend.solve_batch(instances, memories, self._time_limit)

    def _solve_on_cluster(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        from .cluster import Cluster

        if self._client.status in ("closing", "closed"):
            raise ValueError("this solver's client is closed")
        if self._cluster is None:
            self._cluster = Cluster(self._client, self._recipe(), repeatable=not self._timed)
        results = self._cluster.solve(self.problem, instances, memories)
        for result in results:
            self._absorb(result.report)
        return Batch.join([result.batch for result in results])

    def _recipe(self) -> Callable[[], "Solver"]:
        """Return what makes a copy of this solver on a worker."""
        return partial(type(self), self.problem, **self._arguments)

    def _report(self, with_memory: bool) -> Any:
        """On a worker: return what the original should `_absorb` after some solves."""

    def _absorb(self, report: Any) -> None:
        pass

    def _after_fork(self) -> None:
        # Other threads do not survive a fork: neither the client's, nor one that was solving.
        self._client = None
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        # Solver libraries and clients do not pickle, so a copy starts cold and solves by itself.
        return partial(type(self), **self._arguments), (self.problem,)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.problem!r}, backend={self.backend!r})"


_SOLVERS: weakref.WeakSet[Solver] = weakref.WeakSet()


def _recover_from_fork() -> None:
    for solver in list(_SOLVERS):
        solver._after_fork()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_recover_from_fork)


def checked_problem(problem: Any) -> Problem:
    if not isinstance(problem, Problem):
        raise ValueError(
            f"problem must be a secateur problem, not a {type(problem).__name__}: "
            "sc.load makes one from a file, a graph or a model"
        )
    return problem


def _checked_client(client: Any) -> Any:
    # Whoever holds a client has imported its library already.
    kind = getattr(sys.modules.get("distributed"), "Client", ())
    if client is not None and (not isinstance(client, kind) or client.asynchronous):
        raise ValueError(f"client must be a synchronous dask.distributed Client, not {client!r}")
    return client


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
