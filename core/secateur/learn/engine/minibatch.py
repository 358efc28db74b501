"""One call to a loss or a layer: its checked arguments, and solves on them.

Methods are written for a minimisation whose objective is `slope(x) @ target` plus terms without
the target. For a plain cost the slope is x, or -x when maximising.
"""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats, Indices, Mask, read_only
from ...contracts.memory import Memory
from ...contracts.solution import Batch, Status
from ...problems.base import Problem
from ...problems.parameters import Instances, Parameter
from .examples import Example
from .family import Family, places_of
from .oracle import Oracle
from .tensors import as_bytes, by_label, decisions_by_label, to_array

USABLE = frozenset({Status.OPTIMAL, Status.APPROXIMATE})


def usable(batch: Batch) -> Mask:
    """Mark the instances whose decisions training can use."""
    return np.fromiter(map(USABLE.__contains__, batch.status), bool, len(batch))


class SolveError(ValueError):
    """An instance of a batch has no usable decision. `index` and `status` say which, and why."""

    def __init__(self, index: int, status: Status, what: str) -> None:
        super().__init__(index, status, what)
        self.index, self.status, self._what = index, status, what

    def __str__(self) -> str:
        cure = ": give the variables finite bounds, or a graph no cycle of negative cost"
        advice = cure * (self.status == Status.UNBOUNDED)
        return f"instance {self.index} has the status '{self.status}' under {self._what}{advice}"


class Minibatch:
    """The examples of one call.

    With `lasting` it has its own copy of the predictions and known parameters, which the caller
    may then overwrite before the backward pass.

    Attributes:
        predicted: The predictions, with a leading axis even if the caller gave one instance.
        single: Whether the caller gave one instance.
        decisions: Past decisions to imitate, or None.
    """

    def __init__(
        self,
        oracle: Oracle,
        predicted: Any,
        true: Any = None,
        decisions: Any = None,
        keys: Any = None,
        known: Mapping[str, Any] | None = None,
        lasting: bool = False,
    ) -> None:
        self.oracle, self.problem, self._keys = oracle, oracle.problem, keys
        if known and oracle.target in known:
            raise ValueError(f"{oracle.target} is the target, so it cannot be a known parameter")
        predicted = to_array("predicted", by_label(oracle.parameter, predicted))
        if lasting:
            predicted = predicted.copy()
        self.single = predicted.shape == oracle.parameter.shape
        self.predicted = _checked("predicted ", oracle.parameter, predicted)
        self._true = None if true is None else _checked("true ", oracle.parameter, true)
        self.decisions = None if decisions is None else checked_decisions(self.problem, decisions)
        for name, array in (("true values", self._true), ("decisions", self.decisions)):
            if array is not None and len(array) != len(self):
                raise ValueError(f"there are {len(self)} predictions but {len(array)} {name}")
        given = {
            name: to_array(name, value) if hasattr(value, "detach") else value
            for name, value in (known or {}).items()
        }
        if lasting:
            whole = {"A", "Q"} - self.problem.parameters.keys()  # Checking those copies them.
            for name in given.keys() - whole:
                given[name] = copy.deepcopy(by_label(self.problem.parameter(name), given[name]))
        self._known = sorted(given)
        self._instances = self.problem.instances(
            given, {oracle.target: self.predicted}, oracle.matrices
        )

    def __len__(self) -> int:
        return len(self.predicted)

    def part(self, oracle: Oracle, rows: Indices) -> "Minibatch":
        """Return the examples of a family that are for this oracle's problem, without padding."""
        entries = oracle.parameter.shape[0]
        true = None if self._true is None else self._true[rows, :entries]
        decisions = None if self.decisions is None else self.decisions[rows, : oracle.problem.size]
        keys = None if self._keys is None else [self._listed_keys[row] for row in rows.tolist()]
        part = Minibatch(oracle, self.predicted[rows, :entries], true, decisions, keys)
        if "best" in vars(self):  # The caller supplied them.
            part.best = self.best[rows, : oracle.problem.size]
        return part

    def lengths(self, of_decisions: bool = False) -> Any:
        """Count the entries of each example's target, or of its decision, but for padding."""
        if isinstance(problem := self.problem, Family):
            return (problem.sizes if of_decisions else problem.entries)[places_of(self._instances)]
        return np.array([problem.size if of_decisions else self.predicted[0].size])

    def typical(self, values: Floats) -> Floats:
        """Return values of the target, in which any padding repeats an example's own entries."""
        if not isinstance(self.problem, Family):
            return values
        return np.take_along_axis(values, np.arange(values.shape[1]) % self.lengths()[:, None], 1)

    @property
    def true(self) -> Floats:
        """The true values of the target."""
        if self._true is None:
            raise ValueError(f"this method needs the true {self.oracle.target}")
        return self._true

    @cached_property
    def contexts(self) -> list[bytes]:
        """For each example, the bytes of its known parameters."""
        if not self._known:
            return [b""] * len(self)
        shared, varying = self._instances.shared, self._instances.varying
        columns = [
            [name.encode() + as_bytes(value) for value in varying[name]]
            if name in varying
            else [name.encode() + as_bytes(shared[name])] * len(self)
            for name in self._known
        ]
        return list(map(b"".join, zip(*columns, strict=True)))

    @cached_property
    def _data(self) -> list[bytes]:
        """For each example, the bytes of everything that its best decision depends on."""
        rows = [row.tobytes() for row in (self.true if self.decisions is None else self.decisions)]
        return list(map(bytes.__add__, rows, self.contexts)) if self._known else rows

    @cached_property
    def examples(self) -> list[Example] | None:
        """Each example's record, found by its key or else by its data."""
        if self._keys is None:
            keys = None if self._true is None and self.decisions is None else self._data
        else:
            keys = self._listed_keys
        return None if keys is None else list(map(self.oracle.examples.get, keys))

    @cached_property
    def _listed_keys(self) -> list[Any]:
        keys = self._keys.tolist() if hasattr(self._keys, "tolist") else self._keys
        keys = list(keys) if isinstance(keys, list | tuple | range) else [keys]
        if len(keys) != len(self):
            raise ValueError(f"there are {len(self)} predictions but {len(keys)} keys")
        return keys

    @property
    def smoothing_memories(self) -> list[Memory] | None:
        """Each example's memory for the plugin that smooths."""
        return [example.smoothed for example in self.examples] if self.examples else None

    @cached_property
    def clipped(self) -> Floats:
        """The predictions, moved where they have no optimum to values that have one."""
        return self.clip(self.predicted)

    def clip(self, values: Floats, rows: Indices | None = None) -> Floats:
        """Do so to other predictions for the examples, or for these rows of them."""
        instances = self._instances if rows is None else self.exactly_at(values, rows)
        return self.problem.clip_each(self.oracle.target, values, instances)

    def through_clip(self, gradient: Floats) -> Floats:
        """Turn a gradient by `clipped` into one by the predictions."""
        if self.clipped is self.predicted:
            return gradient
        return gradient * (self.clipped == self.predicted)

    def at(self, values: Floats, rows: Indices | None = None) -> Instances:
        """Return the examples, or these rows of them, with other predictions, which it clips."""
        if values is self.predicted:
            return self.exactly_at(self.clipped, rows)
        return self.exactly_at(self.clip(values, rows), rows)

    def exactly_at(self, values: Floats, rows: Indices | None = None) -> Instances:
        """`at` without clipping: for true values, and to evaluate decisions."""
        base = self._instances
        if rows is not None and len(base.varying) > 1:
            base = base.take(rows)
        values = read_only(np.ascontiguousarray(values))
        return Instances(base.shared, base.varying | {self.oracle.target: values})

    def attempt(self, instances: Instances, rows: Indices | None = None) -> Batch:
        """Solve what `at` returned."""
        memories = None
        if self.oracle.uses_memories and (examples := self.examples):
            memories = [example.memory for example in examples]
            memories = memories if rows is None else [memories[row] for row in rows.tolist()]
        return self.oracle.solve(instances, memories)

    def solve(self, instances: Instances, what: str, rows: Indices | None = None) -> Batch:
        """`attempt`, but raise SolveError unless every decision is usable."""
        batch = self.attempt(instances, rows)
        if not USABLE.issuperset(batch.status):
            index = next(i for i, status in enumerate(batch.status) if status not in USABLE)
            raise SolveError(index if rows is None else int(rows[index]), batch.status[index], what)
        return batch

    def decide(self, values: Floats, what: str, rows: Indices | None = None) -> "Decided":
        """Solve with these predictions, which may have overflowed on their way here.

        Clipping serves only to find decisions. Their objectives are those under `values`, so that
        the slopes are their derivatives.
        """
        clipped = self.clip(values, rows)
        instances = self.exactly_at(self.oracle.parameter.check_batch(clipped), rows)
        batch = self.solve(instances, what, rows)
        if clipped is values:
            objective = self.problem.sign * batch.objective
        else:
            objective = self.objectives(batch.x, self.exactly_at(values, rows))
        return Decided(batch.x, objective, self.slopes(batch.x, instances))

    def decide_each(self, samples: Floats, what: str) -> "Decided":
        """`decide` for several values per example. They, and the results, have two leading axes."""
        count, each = samples.shape[:2]
        flat = samples.reshape(count * each, *samples.shape[2:])
        parts = self.decide(flat, what, np.arange(count).repeat(each))
        return Decided(*(part.reshape(count, each, *part.shape[1:]) for part in parts))

    @cached_property
    def best(self) -> Floats:
        """The past decisions, or else the optima under the true values, which are cached."""
        if self.decisions is not None:
            return self.decisions
        data, examples = self._data, self.examples
        assert examples is not None
        found = [e.optimum if e.data == d else None for e, d in zip(examples, data, strict=True)]
        if missing := [row for row, optimum in enumerate(found) if optimum is None]:
            rows = np.array(missing)
            batch = self.solve(self.exactly_at(self.true[rows], rows), "the true values", rows)
            for row, optimum in zip(missing, batch.x, strict=True):
                found[row] = examples[row].optimum = optimum.copy()
                examples[row].data = data[row]
        return np.array(found)

    def objectives(self, x: Floats, instances: Instances | None = None) -> Floats:
        """Evaluate decisions, by default under the predictions, so that lower is better."""
        return self.problem.sign * self.problem.objectives(x, instances or self._instances)

    def slopes(self, x: Floats, instances: Instances | None = None) -> Floats:
        """Differentiate `objectives` by the target."""
        slopes = self.problem.slopes(self.oracle.target, x, instances or self._instances)
        return slopes if self.problem.sense == "min" else -slopes

    def costs(self, values: Floats) -> Floats:
        """Return each variable's cost, fixed ones included, under these values of the target."""
        origin = np.zeros((len(self), self.problem.size))
        return self.problem.objective_gradient(origin, self.exactly_at(values))

    def as_target(self, direction: Floats) -> Floats:
        """Return the change of the target that makes moving x in this direction dearer."""
        slopes = self.problem.slopes_along(self.oracle.target, direction, self._instances)
        return slopes if self.problem.sense == "min" else -slopes


class Decided(NamedTuple):
    """Optimal decisions, their objectives as a minimisation, and their slopes."""

    x: Floats
    objective: Floats
    slope: Floats


def checked_decisions(problem: Problem, decisions: Any) -> Floats:
    """Return one decision or a batch of them, with a leading axis."""
    rule = Parameter("decisions", np.zeros(problem.size))
    return _checked("", rule, decisions_by_label(problem, decisions))


def _checked(role: str, parameter: Parameter, value: Any) -> Floats:
    try:
        array = parameter.check_batch(to_array(parameter.name, by_label(parameter, value)))
    except ValueError as error:
        raise ValueError(f"{role}{error}") from None
    if array.shape == parameter.shape:
        return array[None]
    if not len(array):
        raise ValueError(f"{role}{parameter.name} holds no instances")
    return array
