"""The pruning loop: solve on the elements that have mattered, prove, repair and learn."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from math import inf
from time import perf_counter
from typing import Any

import numpy as np

from ..arrays import Floats, Indices
from ..contracts.memory import Memory
from ..contracts.offer import Outlook
from ..contracts.solution import Batch, Solution, Status
from ..dispatch.backend import Backend
from ..dispatch.binding import Move, Request
from ..dispatch.registry import PluginError
from ..problems.base import Problem
from ..problems.parameters import Instances, Values
from ..problems.polyhedron import Polyhedral
from ..solving.engine import Engine
from . import derived
from .governor import Governor, Mode, governor_for
from .pacing import Pacing
from .saving import Lesson
from .stats import Stats

#: Restricted solves of one instance, after which it is solved in full.
MAX_REPAIRS = 200
#: Rounds between looks for elements to forget.
FORGET_EVERY = 16
#: With this share of the universe kept, pruning has to show that it pays.
CROWDED = 0.25
#: It must do so at once if one of the first few instances adds this share.
EARLY, UPHEAVAL = 4, 0.1
#: So little time may be lost on a trial of pruning, however short the stream.
SLACK_SECONDS = 0.002
#: Counted work leaves out checking and rebuilding, so a pruned solve's is weighted by this.
UNCOUNTED = 2

_PRUNE, _LEARN = Mode.PRUNE, Mode.LEARN
_UNCHECKED = (Status.LIMIT, Status.FAILED)


class PruningEngine(Engine):
    """Answers by pruning, for any universe. The arguments are described under `Pruner`.

    Attributes:
        learned_for: The backend and the elements that the memory is for.
    """

    def __init__(
        self,
        problem: Problem,
        request: Request,
        time_limit: float,
        policy: str,
        schedule: Callable[[int], float],
        seed: int | None,
    ) -> None:
        super().__init__(problem, request, time_limit)
        self._certify, self.repeatable = request.settings.certify, not request.settings.timed
        self._policy, self._schedule, self._seed = policy, schedule, seed
        self.random = None if self._certify else np.random.default_rng(seed)
        self.stats = Stats()
        self.learned_for: tuple[str, str] | None = None
        self._outlook = Outlook.NO_GAIN
        self._promised, self._foreseen = 0, True
        self._pacing = Pacing()
        self.moved(None)

    def moved(self, move: Move | None) -> None:
        backend = self.binding.backend
        own_hooks = move is not None and move.updated and self._pruning is backend
        if own_hooks and move and move.change.rows is None:
            return
        pruning = derived.pruning_hooks(backend)
        if pruning is None and not self._certify:
            raise PluginError(
                f"certify=False needs the restricted solve and extract hooks, "
                f"which backend {backend.plugin.name!r} lacks"
            )
        self._pruning: Backend = pruning or backend
        offer = self._pruning.offer
        self._universe = backend.problem.size if offer.universe is None else offer.universe
        outlook, learned_for = offer.outlook, (backend.plugin.name, offer.elements)
        fresh = move is None or not self.understands(self.learned_for)
        if fresh or (outlook is Outlook.NO_GAIN) != (self._outlook is Outlook.NO_GAIN):
            slack = 0.0 if self.repeatable else SLACK_SECONDS
            self.governor = governor_for(self._policy if pruning else "never", outlook, slack)
        elif move and move.change.rows is not None:  # Each such change makes a backend rebuild.
            self.governor.doubt()
        self._outlook, self.learned_for = outlook, learned_for
        if move is None or fresh:
            self.stats.elements, self.stats.work_unit = offer.elements, offer.work
            self.memory = Memory(self._universe)
        else:
            move._replace(updated=own_hooks).carry(self.memory, offer, self._universe)
        self.binding.shared.memory = self.memory
        # A batch may gain from screening even where single solves gain nothing from pruning.
        screens = pruning is not None and pruning.has("screen_batch")
        self._screens = screens and self._certify and self._policy != "never"
        self._unpruned = backend.offer.reads
        self._effort = offer.effort if pruning is backend and self.repeatable else None
        self._effort_counted = 0.0
        if own_hooks:
            self._new_effort()
        self._waits = pruning is backend and offer.ready is not None and self._policy != "never"
        # A pruner that must repeat cannot depend on what else its process has solved.
        self._wait(*(inf, inf) if self.repeatable or self._policy == "always" else (0, 0))

    def expect(self, count: int) -> None:
        """Take it that so many more instances will come, which may be worth preparing for."""
        if self.stats.solves + count > self._promised:
            self._promised, self._foreseen = self.stats.solves + count, False

    def _wait(self, solves: float, seconds: float) -> bool:
        """Tell the backend what full solves have cost, and return whether it is still not ready."""
        backend = self.binding.backend
        if self._waits and backend.offer.ready:
            self._waits = not backend.offer.ready(backend.state, solves, seconds)
        return self._waits

    def recover(self) -> None:
        lesson = self.lesson()
        super().recover()
        self.study(lesson)

    def lesson(self) -> Lesson:
        """Return what another pruner needs to go on from here."""
        return Lesson(self.learned_for, self.memory.to_arrays(), self.governor.mode is _PRUNE)

    def understands(self, learned_for: tuple[str, str] | None) -> bool:
        """Whether a memory for that backend and those elements serves this pruner."""
        backend, pruning = self.binding.backend, self._pruning
        if learned_for is None or learned_for[1] != pruning.offer.elements:
            return False
        return pruning is not backend or learned_for[0] == backend.plugin.name  # Derived: any.

    def study(self, lesson: Lesson) -> None:
        """Take over another pruner's memory; if that one was pruning, prune at once."""
        if not self.understands(lesson.learned_for):
            return
        self.memory = self.binding.shared.memory = Memory.from_arrays(lesson.arrays, self._universe)
        if lesson.pruning and self.memory.round and self.governor.mode is _LEARN:
            self.governor = Governor(Outlook.PAYS)
            self.governor.doubt()

    def recipe(self) -> Callable[[], Any]:
        make = partial(super().recipe(), self._policy, self._schedule, self._seed)
        return partial(_remembering, make, self.lesson())

    def report(self, last: bool) -> tuple[dict[str, float], Lesson | None]:
        totals, self.stats = self.stats.totals(), Stats()
        return totals, self.lesson() if last else None

    def absorb(self, report: tuple[dict[str, float], Lesson | None]) -> None:
        totals, lesson = report
        self.stats.add(totals)
        if lesson is not None:
            self.study(lesson)

    def answer(self, values: Values, memory: Memory | None = None) -> Solution:
        started = perf_counter()
        if self._unpruned and not self._unpruned.isdisjoint(values):
            solution = super().answer(values, memory)
            self._account_unpruned(started, solution.work, 1)
            return solution
        if self._waits:
            solution = self._solve_in_full(
                values, memory or self.binding.warm_start, self.time_limit
            )
            seconds, solves = self._count(started, solution.work, 1), 1
            if not self._foreseen and self.stats.solves > 1:  # The rest will take as long.
                self._foreseen, solves = True, 1 + max(self._promised - self.stats.solves, 0)
            self._wait(solves, solves * seconds)
            return solution
        if memory is not None and self.governor.mode is _PRUNE and self._crowded():
            # An example's own warm start improves only with use, so no trial would show its worth.
            self.governor.step_aside()
        mode = self.governor.mode
        if not self._certify:
            solution = self._published_round(values)
        elif mode is _PRUNE:
            solution = self._prune(values, started)
        else:
            solution = self._solve_in_full(
                values, memory or self.binding.warm_start, self.time_limit
            )
        self._account(started, solution.work, 1)
        if mode is _LEARN and self._certify:  # Not charged to the full solve that it follows.
            started = perf_counter()
            self._learn(values, solution)
            self._brief_governor(values)
            self.stats.seconds += perf_counter() - started
            self._new_effort()
        return solution

    def _brief_governor(self, values: Values) -> None:
        governor, problem = self.governor, self.binding.backend.problem
        if isinstance(problem, Polyhedral) and not governor.limits_move:
            governor.limits_move = not problem.moves(values).keys() <= {"cost", "offset"}
        if isinstance(problem, Polyhedral) and problem.integer.any():
            # The share says nothing of a search's cost, but solutions serve while limits stay.
            governor.kept_share = float(governor.limits_move)
        elif self._universe:  # One of 0 is open-ended.
            governor.kept_share = len(self.memory.kept) / self._universe

    def answer_batch(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        self.expect(len(instances))
        if self._unpruned and not self._unpruned.isdisjoint(instances.merged()):
            started, batch = perf_counter(), super().answer_batch(instances, memories)
            self._account_unpruned(started, batch.work, len(batch))
            return batch
        if not (self._screens or self._waits):
            return self._solve_blocks(instances, memories)
        parts, done, count = [], 0, len(instances)
        x = np.empty((count, self.binding.backend.problem.size))
        while done < count:
            piece = slice(done, done + self._pacing.piece)
            some, own = instances.take(piece), memories[piece] if memories else None
            if self._waits:
                parts.append(self._solve_each(some, own))
            elif not self._screens or self._pacing.pauses():
                parts.append(self._unscreened(some, own))
            else:
                parts.append(self._screen(some, own, x[piece]))
            parts[-1].move_to(x, done)
            done += len(some)
        return Batch.join(parts, x)

    def _screen(self, instances: Instances, memories: Sequence[Memory] | None, x: Floats) -> Batch:
        """Let the backend settle what it can at once, and solve the rest."""
        stats, solved = self.stats, {}
        started, before = perf_counter(), stats.seconds
        pruned_before = stats.solves - stats.full_solves

        def solve(row: int) -> None:
            solved[row] = self.answer(instances[row], memories[row] if memories else None)

        batch = self._pruning.screen(instances, self.memory, x, solve)
        seconds = perf_counter() - started
        stats.seconds = before + seconds  # So that `solve`'s time is not counted twice.
        if batch is None:
            return self._unscreened(instances, memories)
        rest = np.flatnonzero(batch.status == Status.FAILED)
        late = rest[~np.isin(rest, list(solved))] if solved else rest
        # A pruned solve in the middle of a screen goes on from what that has worked out.
        wasted = len(rest) - (stats.solves - stats.full_solves - pruned_before)
        stats.solves += len(batch) - len(rest)
        self.memory.round += len(batch) - len(rest)  # So that it forgets as soon as in a loop.
        self.governor.note_screened(len(batch) - len(rest))
        stats.work += batch.work
        if solved:
            rows = sorted(solved)
            others = Batch.of([solved[row] for row in rows], x.shape[1])
            batch = batch.replacing(np.array(rows), others)
        if len(late):
            own = [memories[row] for row in late.tolist()] if memories else None
            batch = batch.replacing(late, self._unscreened(instances.take(late), own))
        timed = not (solved or self.repeatable)  # Solves within a screen blur its own time.
        self._pacing.record(x.shape, len(late), wasted, seconds * timed)
        return batch

    def _unscreened(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        started, batch = perf_counter(), self._solve_blocks(instances, memories)
        self._pacing.note_unscreened(perf_counter() - started, len(batch))
        return batch

    def _solve_blocks(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        parts, done, count = [], 0, len(instances)
        while done < count:
            block = slice(done, min(done + self.governor.left, count) if self._certify else count)
            whole = block.stop - done == count
            parts.append(
                self._solve_block(
                    instances if whole else instances.take(block),
                    memories[block] if memories else None,
                )
            )
            done = block.stop
        return Batch.join(parts)

    def _solve_block(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        """Solve instances in the governor's present mode: at once if the backend can."""
        started = perf_counter()
        mode = self.governor.mode if self._certify else None
        if mode is Mode.PLAIN:
            batch = super().answer_batch(instances, memories)
            self.stats.full_solves += len(batch)
        elif mode is _PRUNE and (
            attempts := self._pruning.attempt_batch(instances, self.memory, self.time_limit)
        ):
            solutions = [
                self._prune(values, perf_counter(), attempt)
                for values, attempt in zip(instances, attempts, strict=True)
            ]
            batch = Batch.of(solutions, self.binding.backend.problem.size)
        else:
            return self._solve_each(instances, memories)
        self._account(started, batch.work, len(batch))
        return batch

    def _solve_each(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        solutions = list(map(self.answer, instances, memories or repeat(None)))
        return Batch.of(solutions, self.binding.backend.problem.size)

    def _count(self, started: float, work: int, count: int) -> float:
        seconds, stats = perf_counter() - started, self.stats
        stats.solves += count
        stats.work += work
        stats.seconds += seconds
        return seconds

    def _account(self, started: float, work: int, count: int) -> None:
        seconds = self._count(started, work, count)
        if self._certify:
            self.governor.record(self._cost_of(seconds, work), count)
            self._new_effort()

    def _cost_of(self, seconds: float, work: int) -> float:
        """Return what the governor is charged for the solves since the last account."""
        if self._effort:
            return self._effort(self.binding.backend.state) - self._effort_counted
        if self.repeatable:
            return work * (UNCOUNTED if self.governor.mode is _PRUNE else 1)
        return seconds

    def _account_unpruned(self, started: float, work: int, count: int) -> None:
        """Count solves that say nothing about whether pruning pays."""
        stats = self.stats
        stats.solves += count
        stats.full_solves += count
        stats.work += work
        stats.seconds += perf_counter() - started
        self._new_effort()

    def _new_effort(self) -> None:
        """Charge nobody for the effort that the backend has counted so far."""
        if self._effort:
            self._effort_counted = self._effort(self.binding.backend.state)

    def _prune(
        self,
        values: Values,
        started: float,
        attempt: tuple[Solution, Solution | Indices] | None = None,
    ) -> Solution:
        """Solve on the kept set, check, add what was missing, and repeat."""
        backend, memory = self._pruning, self.memory
        work, deadline, known = 0, started + self.time_limit, len(memory.kept)
        for repairs in range(MAX_REPAIRS):
            if attempt and not repairs:
                answer, verdict = attempt
            else:
                answer = backend.solve_restricted(values, memory, deadline - perf_counter())
                verdict = backend.certify(values, answer, memory, deadline - perf_counter())
            work += answer.work
            if isinstance(verdict, Solution):
                if verdict is not answer:
                    work += verdict.work
                self.stats.repairs += repairs > 0 or verdict is not answer
                added = len(memory.kept) - known
                if 0 < memory.round < EARLY and added > UPHEAVAL * len(memory.mask):
                    self.governor.note_upheaval()
                self._learn(values, verdict)
                verdict.work = work
                return verdict
            if not memory.keep(verdict, on_trial=True) or (now := perf_counter()) >= deadline:
                break
            if self._cost_of(now - started, work) > self.governor.patience:
                break
        if memory.round:  # Before anything is learned, a failure says nothing.
            self.stats.repairs += 1
            self.governor.note_failure()
        solution = self._solve_in_full(values, None, max(deadline - perf_counter(), 0.0))
        self._learn(values, solution)
        solution.work += work
        return solution

    def _published_round(self, values: Values) -> Solution:
        assert self.random is not None
        round_number = self.stats.solves + 1
        probability = self._schedule(round_number)
        if not 0 <= probability <= 1:
            raise ValueError(f"schedule({round_number}) is {probability}, not a probability")
        if self.random.random() < probability:
            self.stats.full_solves += 1
            solution = self._pruning.solve(values, None, self.time_limit)
            self._learn(values, solution)
            return solution
        solution = self._pruning.solve_restricted(values, self.memory, self.time_limit)
        if solution.status not in _UNCHECKED:
            solution.status = Status.UNVERIFIED
            self.stats.unverified += 1
        return solution

    def _solve_in_full(self, values: Values, memory: Memory | None, time_limit: float) -> Solution:
        solution = self.binding.backend.solve(values, memory, time_limit)
        self.stats.full_solves += 1
        return solution

    def _learn(self, values: Values, solution: Solution) -> None:
        memory = self.memory
        memory.keep(self._pruning.extract(values, solution, memory))
        memory.round += 1
        if memory.round % FORGET_EVERY == 0 and self._certify:
            memory.forget_stale()
            if self._crowded():
                self.governor.doubt()

    def _crowded(self) -> bool:
        return len(self.memory.kept) > CROWDED * len(self.memory.mask)


def _remembering(make: Callable[[], PruningEngine], lesson: Lesson) -> PruningEngine:
    engine = make()
    engine.study(lesson)
    return engine
