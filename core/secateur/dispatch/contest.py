"""Learning which of several backends is the fastest on a stream, where no default is safe.

The leader answers every instance. Now and then a rival solves the same one, knowing only what the
leader knew, and is stopped before it has taken as long. Such trials are paid for in advance.
"""

import warnings
from contextlib import suppress
from dataclasses import replace
from math import inf
from time import perf_counter
from typing import Any

from ..arrays import Array
from ..contracts.change import Change
from ..contracts.memory import Memory
from ..contracts.offer import Settings
from ..contracts.solution import Solution, Status
from ..problems.base import Problem
from ..problems.parameters import Values
from ..problems.polyhedron import Polyhedral
from .backend import Backend
from .chooser import ask
from .registry import Plugin
from .standings import MARGIN, Books

#: Opening a rival is taken to cost these seconds or this work, and as much again for each so many
#: entries of the matrix.
OPENING_SECONDS, OPENING_WORK, OPENING_ENTRIES = 0.08, 1000, 20_000
#: A limit on work cannot stop a search at its root, so a trial may cost this many times as much.
OVERRUN = 2

Arrays = dict[str, Array]
_PROVED = (Status.OPTIMAL, Status.APPROXIMATE)


def contested(best: Backend) -> Backend:
    """Return the backend with the best offer, or a contest that it leads if it has rivals."""
    if not best.offer.competes:
        return best
    plugins, entrants = best.plugins, [best.plugin]
    for plugin in plugins.backends():
        with suppress(Exception):  # The search for the best offer has warned of it.
            if plugin is not best.plugin and plugin.has("solve"):
                offer = ask(plugin, plugins.hooks(plugin), best.problem, best.settings)
                entrants += [plugin] if offer and offer.competes else []
    return Contest(best, entrants) if len(entrants) > 1 else best


class Contest(Backend):
    """Stands for whichever of its entrants leads: all but what follows is that one's.

    Its record is in the stream's memory, so it is saved, and holds for any problem followed.
    """

    def __init__(self, opened: Backend, entrants: list[Plugin]) -> None:
        self.plugins, self.problem, self.settings = opened.plugins, opened.problem, opened.settings
        assert opened.settings.shared is not None
        self.entrants, self._shared = entrants, opened.settings.shared
        self._opened = {entrants.index(opened.plugin): opened}
        self._name = "contest/" + "/".join(plugin.name for plugin in entrants)
        self._books = f"{self._name}/{'seconds' if self.settings.timed else 'work'}"

    def __getattr__(self, name: str) -> Any:
        if name not in ("plugin", "state", "hooks", "offer"):
            raise AttributeError(name)
        leader = self._leader()
        if name != "offer":
            return getattr(leader, name)
        others = " and ".join(p.name for p in self.entrants if p is not leader.plugin)
        verdict = f"{others} will take over if faster on this stream"
        if trials := int(self._shared.read(self._name, 2)[1]):
            verdict = f"it leads {others} on this stream, after {trials} trial{'s' * (trials > 1)}"
        return replace(leader.offer, reason=f"{leader.offer.reason}; {verdict}")

    def has(self, *jobs: str) -> bool:
        return all(plugin.has(*jobs) for plugin in self.entrants)

    def opened_for(self, problem: Problem, settings: Settings | None = None) -> Backend | None:
        opened = self._leader().opened_for(problem, settings)
        competes = opened and opened.offer.competes and opened.settings.shared is self._shared
        return Contest(opened, self.entrants) if opened and competes else opened

    def follow(self, problem: Problem, change: Change) -> bool:
        leader = self._leader()
        if follows := leader.follow(problem, change):
            self.problem, self._opened = problem, {self.entrants.index(leader.plugin): leader}
        return follows

    def solve(self, values: Values, memory: Memory | None, time_limit: float) -> Solution:
        shared, leader = self._shared, self._leader()
        before, saved = dict(shared.memory.arrays), shared.saved
        example = None if memory is None else dict(memory.arrays)
        began = perf_counter()
        books = Books.read(shared, self._books, len(self.entrants))
        place, patience = self.entrants.index(leader.plugin), books.patience
        if time_limit < (2 * patience if self.settings.timed else inf):
            patience = inf  # The other might be left no time.
        solution, cost, own = self._measured(leader, values, memory, time_limit, patience)
        if patience < inf and solution.status in (Status.LIMIT, Status.FAILED):
            self._note(books.depose(place))
            shared.write(self._books, books.numbers())
            answer = self.solve(values, memory, max(began + time_limit - perf_counter(), 0.0))
            answer.work += solution.work
            return answer
        books.enter(cost, shared.saved - saved)
        # An easy instance tells little, and so does one on which the backend had little to do.
        telling = solution.status in _PROVED and 2 * own > max(cost, books.usual)
        rival = books.next_rival(place)
        if books.disappointed():
            self._note(books.depose(place))
        elif (
            telling
            and rival is not None
            and 3 * (perf_counter() - began) < time_limit
            and books.credit >= self._stake(rival, max(own, books.usual))
        ):
            fresh = rival not in self._opened
            share, spent = self._trial(rival, values, before, example, own)
            self._note(books.judge(place, rival, share, spent, fresh), trials=1)
        shared.write(self._books, books.numbers())
        return solution

    def _note(self, leader: int, trials: int = 0) -> None:
        self._shared.write(self._name, [leader, self._shared.read(self._name, 2)[1] + trials])

    def _leader(self) -> Backend:
        index = int(self._shared.read(self._name, 2)[0])
        return self._opened.get(index) or self._open(index) or next(iter(self._opened.values()))

    def _open(self, index: int) -> Backend | None:
        """Return an entrant's backend; None if there is no such entrant, or it declines."""
        if index not in self._opened and index < len(self.entrants):
            plugin = self.entrants[index]
            if offer := ask(plugin, self.plugins.hooks(plugin), self.problem, self.settings):
                self._opened[index] = Backend(
                    self.plugins, plugin, self.problem, offer, self.settings
                )
        return self._opened.get(index)

    def _measured(
        self, backend: Backend, values: Values, memory: Memory | None, seconds: float, most: float
    ) -> tuple[Solution, float, float]:
        """Return an answer that may cost `most`, its cost, and the backend's own part of that."""
        shared, timed = self._shared, self.settings.timed
        began, common = perf_counter(), shared.common
        try:
            shared.on_trial, shared.work_limit = most < inf, inf if timed else most
            solution = backend.solve(values, memory, min(seconds, most) if timed else seconds)
        finally:
            shared.on_trial, shared.work_limit = False, inf
        cost = perf_counter() - began if timed else solution.work
        return solution, cost, max(cost - (shared.common - common), 0.0)

    def _stake(self, index: int, cost: float) -> float:
        """Return the most that a trial is expected to cost."""
        timed, problem = self.settings.timed, self.problem
        stake = MARGIN * cost * (1 if timed else OVERRUN)
        if index in self._opened:
            return stake
        entries = problem.A.nnz if isinstance(problem, Polyhedral) else problem.size
        return stake + (OPENING_SECONDS if timed else OPENING_WORK) * (
            1 + entries / OPENING_ENTRIES
        )

    def _trial(
        self, index: int, values: Values, before: Arrays, example: Arrays | None, to_beat: float
    ) -> tuple[float, float]:
        """Return the share of the leader's cost that a rival needs, and what finding out cost."""
        shared, timed, began = self._shared, self.settings.timed, perf_counter()
        memory, after, saved, start = shared.memory, shared.memory.arrays, shared.saved, None
        if example is not None:
            start = Memory()
            start.arrays = example
        share, cost = inf, 0.0
        try:
            memory.arrays = dict(before)
            if rival := self._open(index):
                solution, cost, own = self._measured(rival, values, start, inf, MARGIN * to_beat)
                share = own / to_beat if solution.status in _PROVED else inf
        except Exception as error:  # The leader's answer stands.
            warnings.warn(
                f"backend {self.entrants[index].name!r} was skipped: {error!r}", stacklevel=2
            )
            self._opened.pop(index, None)
        finally:
            # Where both have learned something, such as a solution, the leader's counts.
            memory.arrays |= {name: a for name, a in after.items() if a is not before.get(name)}
            shared.saved = saved
        return share, perf_counter() - began if timed else cost
