"""What a solve returns."""

from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from math import nan
from typing import Any

import numpy as np

from ..arrays import Array, Floats, Indices


class Status(StrEnum):
    """How a solve ended."""

    OPTIMAL = "optimal"
    APPROXIMATE = "approximate"
    UNVERIFIED = "unverified"
    LIMIT = "limit"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    FAILED = "failed"


class NoSolutionError(ValueError, AttributeError):
    """The solve ended without the decision, or the detail, that was asked for."""


class Solution:
    """The answer to one instance.

    Args:
        status: How the solve ended.
        objective: The value of `x`; NaN where there is none.
        x: The decision, or a function that builds it on first use.
        work: What the solve took, in the backend's unit (iterations, nodes).
        evidence: Whatever the backend's certify and extract hooks need. It is not pickled.
        **details: Further attributes, such as `duals` or `route`. Functions are called on
            first use, so that nobody pays for what they do not read.
    """

    __slots__ = ("_x", "details", "evidence", "objective", "status", "work")

    def __init__(
        self,
        status: Status,
        objective: float = nan,
        x: Floats | Callable[[], Floats] | None = None,
        work: int = 0,
        evidence: Any = None,
        **details: Any,
    ) -> None:
        self.status = status
        self.objective = objective
        self.work = work
        self.evidence = evidence
        self.details = details
        self._x = x

    @property
    def has_x(self) -> bool:
        """Whether the solve ended with a decision."""
        return self._x is not None

    @property
    def x(self) -> Floats:
        """The decision, in the caller's order. Raises NoSolutionError where there is none."""
        if self._x is None:
            raise NoSolutionError(f"this '{self.status}' solution has no x")
        if callable(self._x):
            self._x = self._x()
        return np.asarray(self._x, dtype=np.float64)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self.details:
            offered = f"; it has {', '.join(self.details)}" if self.details else ""
            raise NoSolutionError(f"this '{self.status}' solution has no {name}{offered}")
        if callable(self.details[name]):
            self.details[name] = self.details[name]()
        return self.details[name]

    def __reduce__(self) -> tuple[Any, ...]:
        details = {name: getattr(self, name) for name in self.details}
        arguments = (self.status, self.objective, self.x if self.has_x else None, self.work)
        return Solution, arguments, (None, {"details": details})

    def __repr__(self) -> str:
        return f"Solution(status='{self.status}', objective={self.objective})"


class Batch:
    """The answers to several instances, with a leading axis. `batch[i]` is a `Solution`.

    Args:
        status: One status per instance.
        objective: One value per instance; NaN where there is no decision.
        x: One decision per row, NaN where there is none; or a function that builds them.
        work: What all the solves took together.
        solution: Gives the solution at an index, where it has more than the three above.
    """

    def __init__(
        self,
        status: Sequence[Status] | Array,
        objective: Floats,
        x: Floats | Callable[[], Floats],
        work: int = 0,
        solution: Callable[[int], Solution] | None = None,
    ) -> None:
        self.status: Array = np.asarray(status, dtype=object)
        self.objective = objective
        self.work = work
        self._x = x
        self._solution = solution
        #: For decisions that lie in pieces: what gives their size, and what copies them to rows.
        self._pieces: tuple[Callable[[], int], Callable[[Floats, Indices, bool], None]] | None = (
            None
        )

    @classmethod
    def of(cls, solutions: Sequence[Solution], size: int) -> "Batch":
        """Gather single solutions whose decisions have `size` entries."""

        def write(x: Floats, rows: Indices, move: bool) -> None:
            for row, solution in zip(rows.tolist(), solutions, strict=True):
                x[row] = solution.x if solution.has_x else nan
                if move and solution.has_x:
                    solution._x = x[row].copy

        return cls._in_pieces(
            [solution.status for solution in solutions],
            np.array([solution.objective for solution in solutions], dtype=np.float64),
            (lambda: size, write),
            sum(solution.work for solution in solutions),
            solutions.__getitem__,
        )

    @classmethod
    def join(cls, parts: Sequence["Batch"], x: Floats | None = None) -> "Batch":
        """Put one or more batches end to end. `x` has their decisions, if `move_to` was used."""
        if len(parts) == 1 and x is None:
            return parts[0]
        starts = np.cumsum([0, *map(len, parts)])

        def solution(index: int) -> Solution:
            part = int(np.searchsorted(starts, index, side="right")) - 1
            return parts[part][index - starts[part]]

        def write(x: Floats, rows: Indices, move: bool) -> None:
            for part, start in zip(parts, starts, strict=False):
                part._write(x, rows[start : start + len(part)], move)

        status = np.concatenate([part.status for part in parts])
        objective = np.concatenate([part.objective for part in parts])
        work = sum(part.work for part in parts)
        if x is not None:
            return cls(status, objective, x, work, solution)
        return cls._in_pieces(status, objective, (parts[0]._size, write), work, solution)

    def move_to(self, x: Floats, first: int) -> None:
        """Put the decisions into rows of `x`. Single solutions then keep no copy of theirs."""
        self._write(x, np.arange(first, first + len(self)), True)

    def replacing(self, rows: Indices, others: "Batch") -> "Batch":
        """Return this batch with other answers in some rows, whose numbers ascend."""
        status, objective = self.status.copy(), self.objective.copy()
        status[rows], objective[rows] = others.status, others.objective

        def write(x: Floats, places: Indices, move: bool) -> None:
            self._write(x, places, move)
            others._write(x, places[rows], move)

        def solution(index: int) -> Solution:
            place = min(int(rows.searchsorted(index)), len(rows) - 1)
            return others[place] if rows[place] == index else self[index]

        work = self.work + others.work
        return Batch._in_pieces(status, objective, (others._size, write), work, solution)

    @classmethod
    def _in_pieces(cls, status: Any, objective: Floats, pieces: Any, *rest: Any) -> "Batch":
        """Return a batch whose decisions are copied once, however its pieces are nested."""
        count = len(objective)

        def gather() -> Floats:
            x = np.empty((count, pieces[0]()))
            pieces[1](x, np.arange(count), False)
            return x

        batch = cls(status, objective, gather, *rest)
        batch._pieces = pieces
        return batch

    def _size(self) -> int:
        return self._pieces[0]() if self._pieces else self.x.shape[1]

    def _write(self, x: Floats, rows: Indices, move: bool) -> None:
        if self._pieces:
            self._pieces[1](x, rows, move)
        elif self.x.base is not x:
            x[rows] = self.x

    @cached_property
    def x(self) -> Floats:
        """The decisions, one per row. Rows without a decision are NaN."""
        return self._x() if callable(self._x) else self._x

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, index: int) -> Solution:
        if isinstance(index, slice):
            raise TypeError("a batch gives one solution at a time: slice its x or its objective")
        index = range(len(self))[index]
        if self._solution is not None:
            return self._solution(index)
        objective = float(self.objective[index])
        x = None if np.isnan(objective) else self.x[index]
        return Solution(self.status[index], objective, x)

    def __iter__(self) -> Iterator[Solution]:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled_batch, (list(self), self._size())

    def __repr__(self) -> str:
        names, counts = np.unique(self.status.astype(str), return_counts=True)
        return f"Batch({', '.join(f'{n} {name}' for name, n in zip(names, counts, strict=True))})"


def _unpickled_batch(solutions: Sequence[Solution], size: int) -> Batch:
    # cloudpickle would send a class method's code with every batch; this goes by name.
    return Batch.of(solutions, size)
