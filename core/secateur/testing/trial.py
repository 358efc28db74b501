"""One plugin under test: opening it on examples, and naming what fails."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from ..contracts.example import Example
from ..contracts.offer import Offer, Settings
from ..contracts.solution import Solution
from ..dispatch.backend import Backend
from ..dispatch.registry import PluginError, Plugins, checked
from ..problems.base import Problem
from ..problems.linear import LinearProblem
from ..problems.parameters import Instances
from . import catalogue
from .answers import Breach, expect

#: Examples of one problem.
Family = Sequence[Example]


class ConformanceError(AssertionError):
    """A plugin breaks a law. The message names the plugin, the hook and the case."""


class Trial:
    """A plugin, and the examples to try it on.

    Attributes:
        cases: The names of those that have passed since this was last cleared.
    """

    def __init__(self, backend: Any, examples: Iterable[Example], plugins: Plugins) -> None:
        self.backend, self.plugins, self._given = backend, plugins, list(examples)
        self._variant = ""
        if isinstance(backend, str):
            name, _, self._variant = backend.partition(":")
            self.plugin, self.name = plugins.get(name), backend
            if self.plugin.error:
                raise PluginError(self.plugin.complaint)
        else:
            self.name = getattr(backend, "__name__", type(backend).__name__)
            self.plugin = checked(self.name, backend)
        self.hooks = plugins.hooks(self.plugin)
        self.cases: set[str] = set()

    def has(self, *jobs: str) -> bool:
        return self.plugin.has(*jobs)

    @contextmanager
    def blame(self, job: str, case: str, circumstance: str = "") -> Iterator[None]:
        """Put whatever goes wrong inside down to this hook and case."""
        try:
            yield
        except ConformanceError:
            raise
        except Exception as error:
            breach = isinstance(error, Breach)
            cause = str(error) if breach else f"{type(error).__name__}: {error}"
            place = f"secateur_{job} fails on {case!r} {circumstance}".rstrip()
            failure = ConformanceError(f"plugin {self.name!r}: {place}: {cause}")
            raise failure from (None if breach else error)

    @contextmanager
    def case(self, job: str, case: str, circumstance: str = "") -> Iterator[None]:
        """Like `blame`, and count the case as checked."""
        with self.blame(job, case, circumstance):
            yield
        self.cases.add(case)

    @cached_property
    def own_examples(self) -> list[Example]:
        """Those that the caller and the plugin bring."""
        with self.blame("examples", "the list of examples"):
            examples = [*self._given, *(self.hooks.secateur_examples() or ())]
            for example in examples:
                expect(isinstance(example, Example), f"{example!r} is not an Example")
        return examples

    @property
    def examples(self) -> list[Example]:
        return [*self.own_examples, *catalogue.examples()]

    @cached_property
    def families(self) -> list[Family]:
        """The examples that the plugin takes, grouped by problem."""
        groups: dict[int, list[Example]] = {}
        for example in self.examples:
            groups.setdefault(id(example.problem), []).append(example)
        return [family for family in groups.values() if self.open(family[0])]

    def takes_linear_problems(self) -> bool:
        try:
            return any(isinstance(family[0].problem, LinearProblem) for family in self.families)
        except ConformanceError:  # The checks report it.
            return False

    def open(self, example: Example, settings: Settings | None = None) -> Backend | None:
        """Return a new state for the example's problem, as it is or as a linear one."""
        settings = replace(settings or Settings(), variant=self._variant)
        for form in (example.problem, example.problem.as_linear()):
            if form is None or not form.size:
                continue
            with self.blame("open" if self.has("open") else "solve", example.name):
                offer = self._offer(form, example, settings)
                if offer is not None:
                    expect(isinstance(offer, Offer), f"it returned {offer!r}, not an Offer")
                    return Backend(self.plugins, self.plugin, form, offer, settings)
        return None

    def _offer(self, problem: Problem, example: Example, settings: Settings) -> Offer | None:
        if self.has("open"):
            return self.hooks.secateur_open(problem=problem, settings=settings)
        offer = Offer(0, "it makes no offers")
        if self.has("solve"):  # It can decline only by not solving, as when core chooses.
            try:
                Backend(self.plugins, self.plugin, problem, offer, settings).solve(
                    example.values, None, 1.0
                )
            except (PluginError, AttributeError):
                return None
        return offer if any(map(self.has, ("solve", "relax", "solve_smoothed"))) else None

    def start(self, example: Example, settings: Settings | None = None) -> Backend:
        """Open a problem that the plugin has taken before."""
        backend = self.open(example, settings)
        with self.blame("open", example.name):
            if backend is None:
                raise Breach("it took this problem before, and now declines it")
        return backend

    def solve(self, backend: Backend, example: Example) -> Solution:
        with self.blame("solve", example.name):
            return backend.solve(example.values, None, inf)


def restated(backend: Backend, example: Example, solution: Solution) -> Solution:
    """Return a backend's solution in the terms of the example's own problem."""
    problem = example.problem
    return solution if backend.problem is problem else problem.from_linear(solution)


def as_batch(family: Family) -> Instances:
    problem = family[0].problem
    names = {name for example in family for name in example.given} or set(problem.parameters)
    values = [example.values for example in family]
    return problem.instances({name: np.array([v[name] for v in values]) for name in names})
