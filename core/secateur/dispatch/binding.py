"""Keeping a backend, and what it has learned, in step with a structure that changes."""

from dataclasses import replace
from typing import Any, NamedTuple

from ..contracts.change import Change
from ..contracts.memory import Memory
from ..contracts.offer import Offer, Settings
from ..contracts.shared import RECORD, Shared
from ..contracts.solution import Solution
from ..problems.base import Problem
from ..problems.parameters import Values
from ..problems.polyhedron import Polyhedral
from .backend import Backend, choose
from .contest import contested
from .registry import Plugins, installed

_ENTRIES = Change()
_INCUMBENTS = {"incumbents": {"columns": 0.0}}


class Request(NamedTuple):
    """All that a backend is chosen by, but for the problem."""

    backend: Any
    settings: Settings
    plugins: Plugins | None
    job: str = "solve"

    def open(self, problem: Problem, shared: Shared | None = None) -> Backend:
        settings = replace(self.settings, shared=shared or Shared())
        best = choose(problem, self.backend, settings, self.plugins or installed(), self.job)
        return contested(best) if self.backend is None and self.job == "solve" else best


class Move(NamedTuple):
    """A change that a binding has followed, and whether the backend's state lived through it."""

    change: Change
    updated: bool

    def carry(self, memory: Memory, offer: Offer, universe: int = 0) -> None:
        """Take along a memory that was learned before the change."""
        if not self.updated:
            memory.unload()
        if self.change.rows is not None:
            records = {name: a for name, a in memory.arrays.items() if name.startswith(RECORD)}
            memory.follow(self.change, {**_INCUMBENTS, **offer.arrays}, offer.axes, universe)
            memory.arrays |= records


class Binding:
    """A problem, and the backend that serves it now.

    Attributes:
        held: The problem with the matrix of the latest instance.
        restated: Whether the backend has `held.as_linear()`.
        width: How many values an instance has if it needs no `settle`; -1 if all need one.
        warm_start: A memory for full solves, where the state would not outlive a change.
        shared: What its backends have in common. Whoever gives it another memory carries that.
        latest: The backend's last answer.
    """

    def __init__(self, problem: Problem, request: Request) -> None:
        self.problem, self.request = problem, request
        self.reopen()

    def reopen(self) -> None:
        """Start from nothing."""
        self._share(Shared())
        backend = self.request.open(self.problem, self.shared)
        self._hold(self.problem, self.problem, backend)
        self._provisional = not self.problem.rigid  # Its own matrix may hold mere placeholders.
        wanted = not backend.has("follow") and (backend.offer.arrays or self._provisional)
        self.warm_start = Memory() if wanted else None
        self.latest: Solution | None = None

    def settle(self, values: Values) -> Move | None:
        """Give the backend the matrix of this instance, unless it has that already."""
        if reads := self.backend.offer.reads:
            values = {name: value for name, value in values.items() if name not in reads}
        held = self.problem.with_structure(values, self.held)
        if held is self.held:
            return None
        keep, self._provisional = not self._provisional, False
        return self._move(self.problem, held, _ENTRIES, keep)

    def follow(self, problem: Problem) -> Move:
        """Go on with another problem. If no backend takes it, nothing changes."""
        alike = type(problem) is type(self.held) and _integer(problem) == _integer(self.held)
        return self._move(problem, problem, None, alike)

    def _move(self, problem: Problem, held: Problem, change: Change | None, keep: bool) -> Move:
        old, before = self.backend, self.backend.problem
        form = held.as_linear() if self.restated else held
        backend, updated = None, False
        if keep and form is not None:
            if change is None or self.restated:
                change = Change.between(before.axis_names(), form.axis_names())
            # A smoothed solution is differentiated later, by the state that found it.
            updated = self.request.job == "solve" and old.follow(form, change)
            backend = old if updated else old.opened_for(form)
        if backend is None:
            shared = Shared()
            backend = self.request.open(held, shared)
            self._share(shared)
            if change is None or self.restated or backend.problem is not held:
                change = Change.between(before.axis_names(), backend.problem.axis_names())
        assert change is not None
        move = Move(change, updated)
        if self._own.arrays:
            move.carry(self._own, backend.offer)
        if updated or backend.plugin.name != old.plugin.name:
            self.warm_start = None if updated else Memory()
        else:
            start = self.warm_start = self.warm_start or Memory()
            if self.latest is not None and self.latest.has_x and _integer(before):
                start.arrays.setdefault("incumbents", self.latest.x[None].copy())
            move.carry(start, backend.offer)
        self.latest = None
        self._hold(problem, held, backend)
        return move

    def _share(self, shared: Shared) -> None:
        self.shared, self._own = shared, shared.memory

    def _hold(self, problem: Problem, held: Problem, backend: Backend) -> None:
        self.problem, self.held, self.backend = problem, held, backend
        self.restated = backend.problem is not held
        self.width = len(problem.parameters) if held is problem and problem.rigid else -1


def _integer(problem: Problem) -> bool:
    return isinstance(problem, Polyhedral) and bool(problem.integer.any())
