"""Smoothed solves of a whole batch, forward and backward."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...arrays import Floats
from ...contracts.offer import Settings
from ...contracts.solution import Batch
from ...dispatch.binding import Request
from ...problems.parameters import Instances
from ...problems.polyhedron import Polyhedral
from ...solving.smoothing import SmoothingEngine, Tape
from ...solving.solver import Solver
from .minibatch import Minibatch
from .oracle import Oracle
from .standard import StandardForm


def smoothing_request(oracle: Oracle, backend: Any = None) -> Request:
    """Ask for this plugin, or for the best of those that the oracle chooses from."""
    return Request(backend, Settings(), oracle.solver_arguments.get("plugins"), "solve_smoothed")


class Smoother:
    """How one layer's problem is smoothed. All that is warm belongs to the layer's oracle.

    Args:
        backend: The plugin that smooths, or None.
        weighted: Whether each variable has a gamma of its own.
        cuts: Whether instances may ask for cutting planes.
    """

    def __init__(self, oracle: Oracle, backend: Any, weighted: bool, cuts: bool) -> None:
        problem = oracle.problem
        self._form = StandardForm(problem, weighted) if isinstance(problem, Polyhedral) else None
        problem = self._form.problem if self._form else problem
        own = {name: a for name, a in oracle.solver_arguments.items() if name != "client"}
        cutter = partial(Solver, problem, oracle.backend, **own) if cuts else None
        self._recipe = partial(SmoothingEngine, problem, smoothing_request(oracle, backend), cutter)
        oracle.crew(self._recipe)

    def solve(
        self, minibatch: Minibatch, instances: Instances, extras: Mapping[str, Floats]
    ) -> "Smoothed":
        """Solve the examples' instances, with the extras that `SmoothingEngine` reads."""
        engine, executor = minibatch.oracle.crew(self._recipe)
        given = self._form.instances(instances) if self._form else instances
        given = Instances(given.shared, {**given.varying, **extras})
        batch = executor.solve_instances(given, minibatch.smoothing_memories)
        smoothed = Smoothed(batch, instances, self._form, minibatch.oracle)
        if smoothed.tapes[0].backend is None:
            engine.adopt(smoothed.tapes, given)
        return smoothed


class Smoothed:
    """The smoothed solves of one batch.

    Attributes:
        by_field: The gradients by standard parameters that the last backward pass needed.
    """

    def __init__(
        self, batch: Batch, instances: Instances, form: StandardForm | None, oracle: Oracle
    ) -> None:
        self.status, self.x = batch.status, batch.x
        self.tapes: list[Tape] = [solution.details["tape"] for solution in batch]
        self.by_field: dict[str, Floats] = {}
        self._instances, self._form, self._oracle = instances, form, oracle

    def gradients(self, cotangent: Floats, names: Sequence[str]) -> list[Floats]:
        """Differentiate each instance's `cotangent @ x` by each named parameter."""
        if self._form is None:
            shapes = {name: self._oracle.problem.parameter(name).shape for name in names}
            return list(self._collect(cotangent, shapes).values())
        self.by_field = self._collect(cotangent, self._form.needed(names))
        return self._form.pull_back(names, self.by_field, self.x, self._instances)

    def _collect(self, cotangent: Floats, shapes: Mapping[str, Any]) -> dict[str, Floats]:
        """Return the plugin's gradients. One thread serves each backend."""
        # Filling rows as they come lets each solve reuse the last one's memory.
        gradients = {name: np.empty((len(self.x), *shape)) for name, shape in shapes.items()}
        names, groups = list(shapes), defaultdict(list)
        for row, tape in enumerate(self.tapes if names else ()):
            groups[id(tape.backend)].append(row)

        def differentiate(rows: list[int]) -> None:
            for row in rows:
                found = self.tapes[row].gradients(cotangent[row], names)
                for name, gradient in gradients.items():
                    gradient[row] = found[name]

        self._oracle.for_each(differentiate, list(groups.values()))
        return gradients
