"""One plugin under test: opening it on examples, and naming what fails."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from math import inf
from typing import Any

import numpy as np

from ..contracts.example import Example
from ..contracts.offer import Settings
from ..contracts.solution import Solution
from ..dispatch.backend import Backend, solves
from ..dispatch.chooser import SILENT, candidates, ranked
from ..dispatch.registry import Plugins
from ..problems.base import Problem
from ..problems.linear import LinearProblem
from ..problems.parameters import Instances
from ..pruning.pruner import Pruner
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
        (self.plugin,), self._settings = candidates(backend, Settings(), plugins)
        self.name = backend if isinstance(backend, str) else self.plugin.name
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
        variant = self._settings.variant
        settings = replace(settings or self._settings, variant=variant, plugins=self.plugins)
        with self.blame("open" if self.has("open") else "solve", example.name):
            for plugin, form, offer in ranked(example.problem, [self.plugin], settings, named=True):
                start = partial(Backend, self.plugins, plugin, form, offer, settings)
                if form.size and (offer is not SILENT or self._takes(start(), example)):
                    return start()
        return None

    def _takes(self, silent: Backend, example: Example) -> bool:
        if self.has("solve"):
            return solves(silent, example.values, 1.0)
        return self.has("relax") or self.has("solve_smoothed")

    def start(self, example: Example, settings: Settings | None = None) -> Backend:
        """Open a problem that the plugin has taken before."""
        backend = self.open(example, settings)
        with self.blame("open", example.name):
            if backend is None:
                raise Breach("it took this problem before, and now declines it")
        return backend

    def pruner(self, problem: Problem) -> Pruner:
        """Return a pruner on the plugin that repeats exactly, and never steps aside."""
        return Pruner(problem, self.backend, timed=False, policy="always", plugins=self.plugins)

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
