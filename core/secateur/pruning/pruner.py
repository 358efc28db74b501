"""`sc.Pruner`: solves on the elements that have mattered, for any universe."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, Self

import numpy as np

from .. import archive
from ..arrays import Indices
from ..contracts.memory import Memory
from ..contracts.offer import Outlook, Settings
from ..contracts.solution import Batch, Solution, Status
from ..dispatch.registry import PluginError, installed
from ..messages import choices
from ..problems.base import Problem
from ..problems.parameters import Instances, Values
from ..solving.solver import Solver, checked_problem
from . import derived, saving
from .governor import POLICIES, Governor, Mode, governor_for
from .saving import Lesson, Saved
from .stats import Stats

#: Restricted solves of one instance, after which it is solved in full.
MAX_REPAIRS = 200
#: Rounds between looks for elements to forget.
FORGET_EVERY = 16
#: With this share of the universe kept, pruning has to show that it pays.
CROWDED = 0.25
#: A batch is screened in pieces that grow between these sizes, so that learning keeps up.
FIRST_SCREENED, MOST_SCREENED = 16, 1024
#: Counted work leaves out checking and rebuilding, so a pruned solve's is weighted by this.
UNCOUNTED = 2

_PRUNE, _LEARN = Mode.PRUNE, Mode.LEARN
_UNCHECKED = (Status.LIMIT, Status.FAILED)


def inverse_square_root(round_number: int) -> float:
    """The published schedule: explore in round i with probability 1 / sqrt(i)."""
    return round_number**-0.5


class Pruner(Solver):
    """A solver that learns which elements matter, and solves on those alone.

    By default each answer is checked against the whole problem and repaired if need be, so it is
    as right as a full solve's. Where pruning does not pay, the pruner solves in full.

    Args:
        problem: What to solve.
        backend: As for `Solver`.
        certify: False runs the algorithm of Alabi et al. (COLT 2019): some rounds explore with a
            full solve, and the others return the restricted answer as `unverified`.
        seed: Seeds the choice of rounds that explore under `certify=False`.
        schedule: The probability that round 1, 2, ... explores under `certify=False`.
        timed: Whether to judge by the clock if pruning pays. False judges by the work counted,
            which is cruder but makes the choice among tied optima repeatable.
        policy: "auto" prunes while that pays; "always" and "never" do as they say.
        **solver_arguments: `time_limit`, `gap`, `options`, `plugins` and `client`, as for `Solver`.
    """

    def __init__(
        self,
        problem: Problem,
        backend: Any = None,
        certify: bool = True,
        seed: int | None = None,
        *,
        schedule: Callable[[int], float] = inverse_square_root,
        timed: bool = True,
        policy: str = "auto",
        **solver_arguments: Any,
    ) -> None:
        if certify and schedule is not inverse_square_root:
            raise ValueError("schedule applies only with certify=False")
        if not certify and solver_arguments.get("client") is not None:
            raise ValueError("certify=False runs its rounds one after another, so takes no client")
        if policy not in POLICIES:
            raise ValueError(f"unknown policy {policy!r}: {choices(policy, POLICIES)}")
        if not certify and policy == "never":
            raise ValueError("certify=False always prunes, so its policy cannot be 'never'")
        self._certify, self._policy = certify, policy
        self._purpose = Settings(pruning=True, certify=certify, timed=timed)
        self._schedule, self._timed = schedule, timed
        self._random = None if certify else np.random.default_rng(seed)
        self._stats = Stats()
        self._learned_for: tuple[str, str] | None = None
        super().__init__(problem, backend, **solver_arguments)
        self._arguments |= {"certify": certify, "seed": seed, "schedule": schedule, "timed": timed}
        self._arguments["policy"] = policy

    def _recover(self) -> None:
        lesson, self._learned_for = self._lesson(), None
        super()._recover()
        self._study(lesson)

    def _bind(self, problem: Problem) -> None:
        super()._bind(problem)
        pruning = derived.pruning_hooks(self._backend)
        if pruning is None and not self._certify:
            raise PluginError(
                f"certify=False needs the restricted solve and extract hooks, "
                f"which backend {self.backend!r} lacks"
            )
        self._pruning = pruning or self._backend
        offer = self._pruning.offer
        if self._learned_for != (self.backend, offer.elements):
            self._learned_for = self.backend, offer.elements
            self._governor = governor_for(self._policy if pruning else "never", offer.outlook)
            self._stats.elements, self._stats.work_unit = offer.elements, offer.work
            self.memory = Memory(problem.size if offer.universe is None else offer.universe)
        self.memory.scratch = None
        self._screens = pruning is not None and self._certify and pruning.has("screen_batch")
        self._effort = offer.effort if pruning is self._backend and not self._timed else None
        self._effort_counted = 0.0

    @property
    def stats(self) -> Stats:
        """What is kept, how often answers needed repair, and the work and time spent."""
        return replace(
            self._stats,
            kept=len(self.memory.kept),
            universe=len(self.memory.mask),
            pruning=not self._certify or self._governor.mode is not Mode.PLAIN,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what has been learned to a file, for `Pruner.load`. It appears only when whole."""
        with self._lock:
            named = self._arguments["backend"] == self.backend
            random = self._random and self._random.bit_generator.state
            saved = Saved(self._lesson(), self._arguments, named, self._stats.totals(), random)
            saving.write(path, self.problem, saved)

    @classmethod
    def load(cls, path: str | os.PathLike[str], problem: Problem, **arguments: Any) -> Self:
        """Return a pruner that goes on from where the saved one was.

        The file gives `backend`, `certify`, `timed`, `time_limit` and `gap`, unless `arguments`
        do. Anything else that the saved pruner was made with must be passed again.
        """
        saved = saving.read(path, checked_problem(problem))
        settings, learned_for = saved.settings, saved.lesson.learned_for
        assert learned_for is not None
        if saved.named and learned_for[0] in (arguments.get("plugins") or installed()).names():
            settings["backend"] = learned_for[0]
        pruner = cls(problem, **settings | arguments)
        if pruner._learned_for != learned_for or pruner._certify != settings["certify"]:
            warnings.warn(
                f"{path} was learned by another backend or method, so the pruner starts afresh",
                stacklevel=2,
            )
            return pruner
        with archive.blaming(path):
            pruner._stats.add(saved.totals)
            if pruner._random is not None and "seed" not in arguments:
                pruner._random.bit_generator.state = saved.random
            pruner._study(saved.lesson)
        return pruner

    def fork(self) -> "Pruner":
        """Return a new pruner with the same settings, and with what this one has learned."""
        with self._lock:
            return self._recipe()()

    def _recipe(self) -> Callable[[], "Pruner"]:
        return partial(_remembering, super()._recipe(), self._lesson())

    def _lesson(self) -> Lesson:
        return Lesson(self._learned_for, self.memory.to_arrays(), self._governor.mode is _PRUNE)

    def _report(self, with_memory: bool) -> tuple[dict[str, float], Lesson | None]:
        totals, self._stats = self._stats.totals(), Stats()
        return totals, self._lesson() if with_memory else None

    def _absorb(self, report: tuple[dict[str, float], Lesson | None]) -> None:
        totals, lesson = report
        self._stats.add(totals)
        if lesson is not None:
            self._study(lesson)

    def _study(self, lesson: Lesson) -> None:
        """Take over another pruner's memory; if that one was pruning, prune at once."""
        if lesson.learned_for != self._learned_for:
            return
        universe = self._pruning.offer.universe
        size = self._backend.problem.size if universe is None else universe
        self.memory = Memory.from_arrays(lesson.arrays, size)
        if lesson.pruning and self.memory.round and self._governor.mode is _LEARN:
            self._governor = Governor(Outlook.PAYS)
            self._governor.doubt()

    def _solve(self, values: Values, own_memory: Memory | None = None) -> Solution:
        started = perf_counter()
        if own_memory is not None and self._governor.mode is _PRUNE and self._crowded():
            # An example's own warm start improves only with use, so no trial would show its worth.
            self._governor.step_aside()
        mode = self._governor.mode
        if not self._certify:
            solution = self._published_round(values)
        elif mode is _PRUNE:
            solution = self._prune(values, started + self._time_limit)
        else:
            solution = self._solve_in_full(values, own_memory or self._warm_start, self._time_limit)
        self._account(started, solution.work, 1)
        if mode is _LEARN and self._certify:  # Not charged to the full solve that it follows.
            started = perf_counter()
            self._learn(values, solution)
            self._stats.seconds += perf_counter() - started
            self._new_effort()
        return solution

    def _solve_batch(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        if not self._screens:
            return self._solve_blocks(instances, memories)
        parts, done = [], 0
        while done < len(instances):
            size = min(max(self._stats.solves, FIRST_SCREENED), MOST_SCREENED)
            piece = slice(done, done + size)
            parts.append(self._screen(instances.take(piece), memories[piece] if memories else None))
            done += size
        return Batch.join(parts)

    def _screen(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        """Let the backend settle what it can at once, and solve the rest."""
        started = perf_counter()
        batch = self._pruning.screen(instances, self.memory)
        self._stats.seconds += perf_counter() - started
        if batch is None:
            return self._solve_blocks(instances, memories)
        rest = np.flatnonzero(batch.status == Status.FAILED)
        if len(rest) == len(batch):
            return self._solve_blocks(instances, memories)
        self._stats.solves += len(batch) - len(rest)
        self._stats.work += batch.work
        if not len(rest):
            return batch
        own = [memories[row] for row in rest.tolist()] if memories else None
        return batch.replacing(rest, self._solve_blocks(instances.take(rest), own))

    def _solve_blocks(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        parts, done, count = [], 0, len(instances)
        while done < count:
            block = slice(done, min(done + self._governor.left, count) if self._certify else count)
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
        mode = self._governor.mode if self._certify else None
        if mode is Mode.PLAIN:
            batch = super()._solve_batch(instances, memories)
            self._stats.full_solves += len(batch)
        elif mode is _PRUNE and (
            attempts := self._pruning.attempt_batch(instances, self.memory, self._time_limit)
        ):
            solutions = [
                self._prune(values, perf_counter() + self._time_limit, attempt)
                for values, attempt in zip(instances, attempts, strict=True)
            ]
            batch = Batch.of(solutions, self._backend.problem.size)
        else:
            solutions = [
                self._solve(values, memories[index] if memories else None)
                for index, values in enumerate(instances)
            ]
            return Batch.of(solutions, self._backend.problem.size)
        self._account(started, batch.work, len(batch))
        return batch

    def _account(self, started: float, work: int, count: int) -> None:
        seconds = perf_counter() - started
        stats = self._stats
        stats.solves += count
        stats.work += work
        stats.seconds += seconds
        if self._certify:
            if self._effort:
                seconds = self._new_effort()
            elif not self._timed:
                seconds = work * (UNCOUNTED if self._governor.mode is _PRUNE else 1)
            self._governor.record(seconds, count)

    def _new_effort(self) -> float:
        """Return the effort that the backend has counted since the last call."""
        before = self._effort_counted
        if self._effort:
            self._effort_counted = self._effort(self._backend.state)
        return self._effort_counted - before

    def _prune(
        self,
        values: Values,
        deadline: float,
        attempt: tuple[Solution, Solution | Indices] | None = None,
    ) -> Solution:
        """Solve on the kept set, check, add what was missing, and repeat."""
        backend, memory = self._pruning, self.memory
        work = 0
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
                self._stats.repairs += repairs > 0 or verdict is not answer
                self._learn(values, verdict)
                verdict.work = work
                return verdict
            if not memory.keep(verdict, on_trial=True) or perf_counter() >= deadline:
                break
        if memory.round:  # Before anything is learned, a failure says nothing.
            self._stats.repairs += 1
            self._governor.note_failure()
        solution = self._solve_in_full(values, None, max(deadline - perf_counter(), 0.0))
        self._learn(values, solution)
        solution.work += work
        return solution

    def _published_round(self, values: Values) -> Solution:
        assert self._random is not None
        round_number = self._stats.solves + 1
        probability = self._schedule(round_number)
        if not 0 <= probability <= 1:
            raise ValueError(f"schedule({round_number}) is {probability}, not a probability")
        if self._random.random() < probability:
            self._stats.full_solves += 1
            solution = self._pruning.solve(values, None, self._time_limit)
            self._learn(values, solution)
            return solution
        solution = self._pruning.solve_restricted(values, self.memory, self._time_limit)
        if solution.status not in _UNCHECKED:
            solution.status = Status.UNVERIFIED
            self._stats.unverified += 1
        return solution

    def _solve_in_full(self, values: Values, memory: Memory | None, time_limit: float) -> Solution:
        self._stats.full_solves += 1
        return self._backend.solve(values, memory, time_limit)

    def _learn(self, values: Values, solution: Solution) -> None:
        memory = self.memory
        memory.keep(self._pruning.extract(values, solution, memory))
        memory.round += 1
        if memory.round % FORGET_EVERY == 0 and self._certify:
            memory.forget_stale()
            if self._crowded():
                self._governor.doubt()

    def _crowded(self) -> bool:
        return len(self.memory.kept) > CROWDED * len(self.memory.mask)


def _remembering(make: Callable[[], Any], lesson: Lesson) -> Pruner:
    pruner: Pruner = make()
    pruner._study(lesson)
    return pruner
