"""The solver as training sees it: arrays in, decisions out, and always a minimisation."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Floats, Indices, read_only
from ..problems.base import Problem
from ..problems.parameters import Instances
from ..pruning.pruner import Pruner
from ..solution import Batch, Status
from .examples import BUDGET, Example, Examples
from .tensors import to_array

_USABLE = {Status.OPTIMAL, Status.APPROXIMATE}


class SolveError(ValueError):
    """An instance of a batch has no usable decision. `index` and `status` say which, and why."""

    def __init__(self, index: int, status: Status, what: str) -> None:
        super().__init__(index, status, what)
        self.index, self.status, self._what = index, status, what

    def __str__(self) -> str:
        return f"instance {self.index} has the status '{self.status}' under {self._what}"


class Oracle:
    """A pruner for one problem, and the examples that it has seen. A copy starts afresh.

    Args:
        problem: What to solve.
        target: The predicted parameter.
        backend: As for `Solver`.
        budget: The bytes that warm starts and cached optima may take.
        **solver_arguments: `time_limit`, `gap`, `options` and `plugins`, as for `Solver`.
    """

    def __init__(
        self,
        problem: Problem,
        target: str = "cost",
        backend: Any = None,
        budget: int = BUDGET,
        **solver_arguments: Any,
    ) -> None:
        self.pruner = Pruner(problem, backend, timed=False, **solver_arguments)
        problem.check_target(target)
        self.problem, self.target = problem, target
        self.parameter = problem.parameter(target)
        self._arguments = (target, backend, budget), solver_arguments
        numbers = problem.size + sum(p.default.size for p in problem.parameters.values())
        self.examples = Examples(budget // (1000 + 10 * numbers))

    def __reduce__(self) -> tuple[Any, ...]:
        positional, named = self._arguments
        return partial(Oracle, **named), (self.problem, *positional)


class Minibatch:
    """The checked arguments of one call to a loss or a layer, and solves on them.

    Attributes:
        predicted: The predictions, with a leading axis even if the caller gave one instance.
        single: Whether the caller gave one instance.
    """

    def __init__(
        self, oracle: Oracle, predicted: Any, true: Any, keys: Any, known: Mapping[str, Any]
    ) -> None:
        self.oracle, self.problem, self._keys = oracle, oracle.problem, keys
        if oracle.target in known:
            raise ValueError(f"{oracle.target} is the target, so it cannot be a known parameter")
        predicted = to_array("predicted", predicted)
        self.single = predicted.shape == oracle.parameter.shape
        self.predicted = self._checked("predicted", predicted)
        self._true = None if true is None else self._checked("true", to_array("true", true))
        if self._true is not None and len(self._true) != len(self):
            raise ValueError(f"there are {len(self)} predictions but {len(self._true)} true values")
        given = {
            name: value if isinstance(value, Mapping) else to_array(name, value)
            for name, value in known.items()
        }
        self._given = sorted(given)
        self._instances = self.problem.instances(given, {oracle.target: self.predicted})

    def _checked(self, role: str, array: Floats) -> Floats:
        try:
            array = self.oracle.parameter.check_batch(array)
        except ValueError as error:
            raise ValueError(f"{role} {error}") from None
        if array.shape == self.oracle.parameter.shape:
            return array[None]
        if not len(array):
            raise ValueError(f"{role} holds no instances")
        return array

    def __len__(self) -> int:
        return len(self.predicted)

    @property
    def true(self) -> Floats:
        """The true values of the target."""
        if self._true is None:
            raise ValueError(f"this method needs the true {self.oracle.target}")
        return self._true

    @cached_property
    def _data(self) -> list[bytes]:
        """For each example, the bytes of everything that its true optimum depends on."""
        rows = [row.tobytes() for row in self.true]
        for name in self._given:
            rows = [
                row + name.encode() + values[name].tobytes()
                for row, values in zip(rows, self._instances, strict=True)
            ]
        return rows

    @cached_property
    def examples(self) -> list[Example] | None:
        """Each example's record, found by its key or else by its true values."""
        if self._keys is None:
            keys = None if self._true is None else self._data
        else:
            keys = self._keys.tolist() if hasattr(self._keys, "tolist") else self._keys
            keys = list(keys) if isinstance(keys, list | tuple | range) else [keys]
            if len(keys) != len(self):
                raise ValueError(f"there are {len(self)} predictions but {len(keys)} keys")
        return None if keys is None else list(map(self.oracle.examples.get, keys))

    def at(self, values: Floats, rows: Indices | None = None) -> Instances:
        """Return the examples, or these rows of them, with other values of the target."""
        base = self._instances if rows is None else self._instances.take(rows)
        values = read_only(np.ascontiguousarray(self.problem.clip(self.oracle.target, values)))
        return Instances(base.shared, base.varying | {self.oracle.target: values})

    def solve(self, instances: Instances, what: str, rows: Indices | None = None) -> Batch:
        """Solve what `at` returned. Raises SolveError unless every decision is usable."""
        examples = self.examples
        if examples and rows is not None:
            examples = [examples[row] for row in rows]
        memories = [example.memory for example in examples] if examples else None
        batch = self.oracle.pruner.solve_instances(instances, memories)
        if not _USABLE.issuperset(batch.status):
            index = next(i for i, status in enumerate(batch.status) if status not in _USABLE)
            raise SolveError(index if rows is None else int(rows[index]), batch.status[index], what)
        return batch

    @cached_property
    def best(self) -> Floats:
        """The optimal decisions under the true values. Each is solved once, and then cached."""
        data, examples = self._data, self.examples
        assert examples is not None
        found = [e.optimum if e.data == d else None for e, d in zip(examples, data, strict=True)]
        if missing := [row for row, optimum in enumerate(found) if optimum is None]:
            rows = np.array(missing)
            batch = self.solve(self.at(self.true[rows], rows), "the true values", rows)
            for row, optimum in zip(missing, batch.x, strict=True):
                found[row] = examples[row].optimum = optimum.copy()
                examples[row].data = data[row]
        return np.array(found)

    def objectives(self, x: Floats, instances: Instances) -> Floats:
        """Evaluate decisions, so that lower is better."""
        return self.problem.sign * self.problem.objectives(x, instances)

    def slopes(self, x: Floats, instances: Instances) -> Floats:
        """Differentiate `objectives` by the target. For a plain cost to minimise, that is x."""
        slopes = self.problem.slopes(self.oracle.target, x, instances)
        return slopes if self.problem.sense == "min" else -slopes
