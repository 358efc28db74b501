"""A plugin opened for a problem: every call of its hooks, with the results checked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from ..arrays import NO_ELEMENTS, Floats, Indices, read_only
from ..contracts.change import Change
from ..contracts.memory import Memory
from ..contracts.offer import Offer, Settings
from ..contracts.solution import Batch, Solution, Status
from ..problems.base import Problem
from ..problems.linear import LinearProblem
from ..problems.parameters import Instances, Values
from .chooser import SILENT, ask, candidates, ranked, returned
from .registry import Plugin, PluginError, Plugins


class Backend:
    """One plugin's hooks, bound to a problem and to the plugin's warm state for it."""

    def __init__(
        self, plugins: Plugins, plugin: Plugin, problem: Problem, offer: Offer, settings: Settings
    ) -> None:
        self.plugins = plugins
        self.plugin = plugin
        self.problem = problem
        self.offer = offer
        self.settings = settings
        self.state = offer.start()
        self.hooks = plugins.hooks(plugin)

    def has(self, *jobs: str) -> bool:
        """Whether the plugin implements all these hooks, named without their prefix."""
        return self.plugin.has(*jobs)

    def call(self, job: str, **arguments: Any) -> Any:
        """Return a hook's result unchecked. Those of every instance are spelt out, for speed."""
        hook = getattr(self.hooks, f"secateur_{job}")
        return hook(problem=self.problem, state=self.state, **arguments)

    def opened_for(self, problem: Problem, settings: Settings | None = None) -> "Backend | None":
        """Open the same plugin for another problem, unless it declines."""
        settings = settings or self.settings
        offer = ask(self.plugin, self.hooks, problem, settings)
        return Backend(self.plugins, self.plugin, problem, offer, settings) if offer else None

    def follow(self, problem: Problem, change: Change) -> bool:
        """Have the plugin update its state to another problem. Return whether it did."""
        if "secateur_follow" not in self.plugin.hooks:
            return False
        offer: Offer | None = self.offer
        if change.rows is not None:
            offer = ask(self.plugin, self.hooks, problem, self.settings)
        if not (
            offer and self.hooks.secateur_follow(problem=problem, state=self.state, change=change)
        ):
            return False
        self.problem, self.offer = problem, offer
        self.__dict__.pop("_stand_in", None)
        return True

    def solve(self, values: Values, memory: Memory | None, time_limit: float) -> Solution:
        solution = self.hooks.secateur_solve(
            problem=self.problem,
            state=self.state,
            values=values,
            memory=memory,
            time_limit=time_limit,
        )
        if solution is None and self.offer.partial:
            return self._stand_in.solve(values, memory, time_limit)
        return self._checked("solve", solution)

    @cached_property
    def _stand_in(self) -> "Backend":
        """The best backend for the instances that a partial offer leaves out."""
        settings = replace(self.settings, pruning=False, variant="")
        for backend in takers(self.problem, None, settings, self.plugins, whole=True):
            if backend.problem is self.problem:
                return backend
        raise PluginError(
            f"backend {self.plugin.name!r} does not cover this instance, and no other backend "
            f"can solve {self.problem!r}{self.plugins.unavailable()}"
        )

    def solve_batch(
        self, instances: Instances, memories: Sequence[Memory] | None, time_limit: float
    ) -> Batch:
        batch = self.call(
            "solve_batch", instances=instances, memories=memories, time_limit=time_limit
        )
        if batch is not None:
            return returned(Batch, batch, self.plugin, "solve_batch", self.problem)
        solutions = [
            self.solve(values, memories[index] if memories else None, time_limit)
            for index, values in enumerate(instances)
        ]
        return Batch.of(solutions, self.problem.size)

    def solve_restricted(self, values: Values, memory: Memory, time_limit: float) -> Solution:
        solution = self.hooks.secateur_solve_restricted(
            problem=self.problem,
            state=self.state,
            values=values,
            memory=memory,
            time_limit=time_limit,
        )
        return self._checked("solve_restricted", solution)

    def extract(self, values: Values, solution: Solution, memory: Memory) -> Indices:
        elements = self.hooks.secateur_extract(
            problem=self.problem, state=self.state, values=values, solution=solution, memory=memory
        )
        return NO_ELEMENTS if elements is None else elements

    def certify(
        self, values: Values, solution: Solution, memory: Memory, time_limit: float
    ) -> Solution | Indices:
        verdict = self.hooks.secateur_certify(
            problem=self.problem,
            state=self.state,
            values=values,
            solution=solution,
            memory=memory,
            time_limit=time_limit,
        )
        return NO_ELEMENTS if verdict is None else verdict

    def attempt_batch(
        self, instances: Instances, memory: Memory, time_limit: float
    ) -> list[tuple[Solution, Solution | Indices]] | None:
        """Return each instance's restricted answer and its verdict, if the plugin can batch."""
        shared = {"instances": instances, "memory": memory, "time_limit": time_limit}
        batch = self.call("solve_restricted_batch", **shared)
        if batch is None:
            return None
        batch = Batch.of(list(batch), self.problem.size)  # Verdicts refer to these very objects.
        verdicts = self.call("certify_batch", batch=batch, **shared)
        return None if verdicts is None else list(zip(batch, verdicts, strict=True))

    def screen(
        self, instances: Instances, memory: Memory, out: Floats, solve: Callable[[int], None]
    ) -> Batch | None:
        return self.call("screen_batch", instances=instances, memory=memory, out=out, solve=solve)

    def relax(self, values: Values, max_cuts: int | None, time_limit: float) -> LinearProblem:
        lp = self.call("relax", values=values, max_cuts=max_cuts, time_limit=time_limit)
        return returned(LinearProblem, lp, self.plugin, "relax", self.problem)

    def solve_smoothed(self, values: Values, gamma: Any, memory: Memory | None) -> Solution:
        solution = self.call("solve_smoothed", values=values, gamma=gamma, memory=memory)
        return self._checked("solve_smoothed", solution)

    def smoothed_vjp(
        self, solution: Solution, cotangent: Floats, names: Sequence[str]
    ) -> Mapping[str, Floats]:
        cotangent = read_only(np.ascontiguousarray(cotangent))
        gradients = self.call("smoothed_vjp", solution=solution, cotangent=cotangent, names=names)
        return returned(Mapping, gradients, self.plugin, "smoothed_vjp", self.problem)

    def _checked(self, job: str, solution: Any) -> Solution:
        if type(solution) is not Solution:
            returned(Solution, solution, self.plugin, job, self.problem)
        if type(solution.status) is not Status:
            solution.status = Status(solution.status)
        return solution


def takers(
    problem: Problem,
    backend: Any,
    settings: Settings,
    plugins: Plugins,
    job: str = "solve",
    whole: bool = False,
) -> Iterator[Backend]:
    """Open the backends that can do `job`, best first; if `whole`, none with a partial offer."""
    among, settings = candidates(backend, settings, plugins)
    among = [plugin for plugin in among if plugin.has(job)]
    choices = ranked(problem, among, settings, named=backend is not None)
    for plugin, form, offer in choices:
        if offer is SILENT:
            silent = [Backend(plugins, *one, settings) for one in [(plugin, form, offer), *choices]]
            yield from silent if len(silent) == 1 else filter(solves, silent)
        elif not (whole and offer.partial):
            yield Backend(plugins, plugin, form, offer, settings)


def choose(
    problem: Problem, backend: Any, settings: Settings, plugins: Plugins, job: str = "solve"
) -> Backend:
    """Open the named backend, or the one with the best offer among those that can do `job`.

    If nothing takes the problem as it is, the result is bound to `problem.as_linear()`.
    """
    for best in takers(problem, backend, settings, plugins, job):
        return best
    if backend is None:
        raise PluginError(f"no backend can {job} {problem!r}{plugins.unavailable()}")
    raise PluginError(f"backend {backend!r} cannot {job} {problem!r}")


def solves(backend: Backend, values: Values | None = None, time_limit: float = inf) -> bool:
    """Whether a plugin that makes no offers takes its problem, tried on one instance."""
    with suppress(PluginError, AttributeError):  # It declined, or expects another kind of problem.
        return bool(backend.solve(values or backend.problem.instance({}), None, time_limit))
    return False
