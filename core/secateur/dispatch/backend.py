"""Choosing a plugin for a problem, once, and calling its hooks."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import inf
from typing import Any

from ..arrays import NO_ELEMENTS, Indices
from ..contracts.memory import Memory
from ..contracts.offer import Offer, Settings
from ..contracts.solution import Batch, Solution, Status
from ..problems.base import Problem
from ..problems.parameters import Instances, Values
from .function import FunctionBackend
from .registry import Plugin, PluginError, Plugins, checked

_SILENT_OFFER = Offer(0, "it has a solve hook and makes no offers")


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
        return self._checked("secateur_solve", solution)

    @cached_property
    def _stand_in(self) -> "Backend":
        """The best backend for the instances that a partial offer leaves out."""
        settings = replace(self.settings, pruning=False, variant="")
        solvers = [plugin for plugin in self.plugins.backends() if plugin.has("solve")]
        offers = _offers(self.problem, solvers, settings, self.plugins, named=False)
        whole = [pair for pair in offers if not pair[1].partial]
        if not whole:
            raise PluginError(
                f"backend {self.plugin.name!r} does not cover this instance, and no other backend "
                f"can solve {self.problem!r}{self.plugins.unavailable()}"
            )
        plugin, offer = max(whole, key=lambda pair: pair[1].score)
        return Backend(self.plugins, plugin, self.problem, offer, settings)

    def solve_batch(
        self, instances: Instances, memories: Sequence[Memory] | None, time_limit: float
    ) -> Batch:
        batch = self.hooks.secateur_solve_batch(
            problem=self.problem,
            state=self.state,
            instances=instances,
            memories=memories,
            time_limit=time_limit,
        )
        if batch is not None:
            return batch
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
        return self._checked("secateur_solve_restricted", solution)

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
        shared = {
            "problem": self.problem,
            "state": self.state,
            "instances": instances,
            "memory": memory,
            "time_limit": time_limit,
        }
        batch = self.hooks.secateur_solve_restricted_batch(**shared)
        if batch is None:
            return None
        batch = Batch.of(list(batch), self.problem.size)  # Verdicts refer to these very objects.
        verdicts = self.hooks.secateur_certify_batch(batch=batch, **shared)
        return None if verdicts is None else list(zip(batch, verdicts, strict=True))

    def screen(self, instances: Instances, memory: Memory) -> Batch | None:
        return self.hooks.secateur_screen_batch(
            problem=self.problem, state=self.state, instances=instances, memory=memory
        )

    def _checked(self, hook: str, solution: object) -> Solution:
        if not isinstance(solution, Solution):
            raise PluginError(
                f"{hook} of backend {self.plugin.name!r} returned {solution!r} "
                f"for {self.problem!r}, not a Solution"
            )
        if type(solution.status) is not Status:
            solution.status = Status(solution.status)
        return solution


def choose(
    problem: Problem, backend: Any, settings: Settings, plugins: Plugins, job: str = "solve"
) -> Backend:
    """Open the named backend, or the one with the best offer among those that can do `job`.

    If nothing takes the problem as it is, the result is bound to `problem.as_linear()`.
    """
    if backend is None:
        candidates = plugins.backends()
    elif isinstance(backend, str):
        name, _, variant = backend.partition(":")
        settings = replace(settings, variant=variant)
        candidates = [plugins.get(name)]
        if candidates[0].error:
            raise PluginError(candidates[0].complaint)
    else:
        if inspect.isroutine(backend) or isinstance(backend, partial):
            backend = FunctionBackend(backend)
        candidates = [checked(getattr(backend, "__name__", type(backend).__name__), backend)]
    candidates = [plugin for plugin in candidates if plugin.has(job)]

    forms = []
    for form in _forms(problem):
        forms.append(form)
        offers = list(_offers(form, candidates, settings, plugins, named=backend is not None))
        if offers:
            plugin, offer = max(offers, key=lambda pair: pair[1].score)
            return Backend(plugins, plugin, form, offer, settings)

    # A plugin without an open hook can decline only by returning None from a solve.
    silent = [
        Backend(plugins, plugin, form, _SILENT_OFFER, settings)
        for form in forms
        for plugin in candidates
        if not plugin.has("open")
    ]
    for candidate in silent:
        if len(silent) == 1 or _solves(candidate):
            return candidate
    if backend is None:
        raise PluginError(f"no backend can {job} {problem!r}{plugins.unavailable()}")
    raise PluginError(f"backend {backend!r} cannot {job} {problem!r}")


def _forms(problem: Problem) -> Iterator[Problem]:
    yield problem
    if (linear := problem.as_linear()) is not None:
        yield linear


def _offers(
    problem: Problem, candidates: list[Plugin], settings: Settings, plugins: Plugins, named: bool
) -> Iterator[tuple[Plugin, Offer]]:
    for plugin in candidates:
        try:
            offer = plugins.hooks(plugin).secateur_open(problem=problem, settings=settings)
        except Exception as error:
            if named:
                raise
            warnings.warn(f"backend {plugin.name!r} was skipped: {error!r}", stacklevel=4)
        else:
            if offer is not None:
                yield plugin, offer


def _solves(backend: Backend) -> bool:
    try:
        backend.solve(backend.problem.instance({}), None, inf)
    except (PluginError, AttributeError):  # It declined, or expects another kind of problem.
        return False
    return True
