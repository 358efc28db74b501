"""What a route problem is given and what it answers: nodes, costs that may close edges, routes."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ..arrays import HUGE, Array, Floats, Indices, read_only
from ..contracts.solution import Batch, Solution, Status
from .parameters import FINITE, Parameter

#: A checked node. A type of its own, so that checking it again cannot take it for a label.
POSITION = np.dtype([("position", np.int64)])


class Node(Parameter):
    """A parameter whose value is a node's label, which the check turns into its position."""

    def __init__(self, name: str, default: Hashable, positions: Mapping[Hashable, int]) -> None:
        super().__init__(name, 0)
        self._nodes = positions
        self.default = self.check(default)

    def _find(self, label: Any) -> int | None:
        if hasattr(label, "tolist"):  # An array or a tensor holds a tuple as a row.
            label = label.tolist()
        try:
            return self._nodes.get(tuple(label) if isinstance(label, list) else label)
        except TypeError:
            return None

    def check(self, value: Any) -> Array:
        if isinstance(value, np.ndarray) and value.dtype == POSITION and not value.ndim:
            return value
        if (position := self._find(value)) is None:
            advice = "; use solve_batch for several" if _is_several(value) else ""
            raise ValueError(f"the {self.name} {value!r:.80} is not a node of the graph{advice}")
        return _checked(position)

    def check_batch(self, value: Any) -> Array:
        if isinstance(value, np.ndarray) and value.dtype == POSITION:
            return value
        if not _is_several(value) or (isinstance(value, tuple) and self._find(value) is not None):
            return self.check(value)
        labels = value.tolist() if hasattr(value, "tolist") else list(value)
        try:
            return _checked(list(map(self._nodes.__getitem__, labels)))
        except (KeyError, TypeError):
            positions = list(map(self._find, labels))
        if None not in positions:
            return _checked(positions)
        index = positions.index(None)
        whole = f", nor is {value!r:.80}" if isinstance(value, tuple) else ""
        raise ValueError(
            f"the {self.name} {labels[index]!r:.80} of instance {index} is not a node of the graph"
            + whole
        )


def _is_several(value: Any) -> bool:
    if hasattr(value, "ndim"):
        return bool(value.ndim == 1 or (value.ndim and not hasattr(value, "columns")))
    unordered = (str, bytes, set, frozenset, Mapping)
    return isinstance(value, Iterable) and not isinstance(value, unordered)


def _checked(positions: Any) -> Array:
    return read_only(np.array(positions, np.int64).view(POSITION))


class Costs(Parameter):
    """Edge costs, of which any may be infinite."""

    def __init__(self, default: Any, labels: Sequence[str]) -> None:
        super().__init__("cost", default, high=inf, labels=labels)

    def _fits(self, array: Floats) -> bool:
        return array.item(array.argmin()) >= self.low and (
            array.item(array.argmax()) <= FINITE or not ((array > FINITE) & (array < inf)).any()
        )

    def _complaint(self, array: Floats) -> str:
        complaint = self.as_target()._complaint(np.where(array == inf, 0.0, array))
        return complaint + ", or inf to close the edge" * complaint.endswith(f"below {HUGE:g}")

    def as_target(self) -> Parameter:
        finite = object.__new__(Parameter)
        finite.__dict__.update(self.__dict__, high=FINITE)
        return finite


class Atlas(NamedTuple):
    """The nodes' labels; and for each edge, what turns either end's position into the other's."""

    nodes: Sequence[Hashable]
    toggles: Indices

    def solution(
        self, status: Any, objective: float, start: int, edges: Indices, work: int
    ) -> Solution:
        """Build the solution that follows `edges` from the node at `start`."""
        return Solution(
            status,
            objective,
            lambda: self._indicator(edges),
            work,
            route=lambda: self._route(start, edges),
            edges=edges,
        )

    def _indicator(self, edges: Indices) -> Floats:
        x = np.zeros(len(self.toggles))
        x[edges] = 1.0
        return x

    def _route(self, start: int, edges: Indices) -> list[Hashable]:
        nodes, onward = self.nodes, np.bitwise_xor.accumulate(self.toggles[edges]).tolist()
        return [nodes[start], *[nodes[start ^ toggle] for toggle in onward]]


class Routes(Batch):
    """A batch that holds, and pickles, its routes' edges alone."""

    def __init__(self, held: "Held") -> None:
        work = int(np.add.reduce(held.works))
        super().__init__(held.status, held.objective, held.indicators, work, held.solution)
        self._held = held

    def __reduce__(self) -> tuple[Any, ...]:
        return Routes, (self._held,)


class Held(NamedTuple):
    """A batch's arrays, apart from it so that no cycle of references keeps them alive."""

    atlas: Atlas
    status: Array
    objective: Floats
    starts: Indices
    edges: Array
    offset: Indices
    works: Indices

    def indicators(self) -> Floats:
        x = np.zeros((len(self.status), len(self.atlas.toggles)))
        x[np.arange(len(x)).repeat(self.offset[1:] - self.offset[:-1]), self.edges] = 1.0
        x[np.isnan(self.objective)] = np.nan
        return x

    def solution(self, index: int) -> Solution:
        status, work = self.status[index], self.works.item(index)
        if status is not Status.OPTIMAL:
            return Solution(status, work=work)
        edges = self.edges[self.offset.item(index) : self.offset.item(index + 1)].astype(np.int64)
        objective, start = self.objective.item(index), self.starts.item(index)
        return self.atlas.solution(status, objective, start, edges, work)
