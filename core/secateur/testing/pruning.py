"""Laws of the restricted solve, extract, certify and screen hooks."""

from collections.abc import Iterator
from math import inf
from typing import Any

import numpy as np

from ..arrays import Indices
from ..contracts.example import Example
from ..contracts.memory import Memory
from ..contracts.offer import Settings
from ..contracts.solution import Solution, Status
from .answers import (
    brief,
    close,
    expect,
    expect_consistent,
    expect_no_worse,
    expect_right,
    expect_row,
)
from .trial import Family, Trial, as_batch, restated

CERTIFIED, PUBLISHED = Settings(pruning=True), Settings(pruning=True, certify=False)
#: Repairs after which a check gives up on an instance, as the pruner would.
MAX_REPAIRS = 30


class Learner:
    """A new state and memory, driven one step at a time as the pruner drives them."""

    def __init__(self, trial: Trial, example: Example, settings: Settings = CERTIFIED) -> None:
        self.trial, self.backend = trial, trial.start(example, settings)
        universe = self.backend.offer.universe
        self.memory = Memory(self.backend.problem.size if universe is None else universe)

    def study(self, example: Example) -> tuple[Solution, Indices]:
        """Solve in full, and return the solution with its minimal set, which is not yet kept."""
        solution = self.trial.solve(self.backend, example)
        return solution, self.extract(example, solution)

    def extract(self, example: Example, solution: Solution) -> Indices:
        with self.trial.blame("extract", example.name):
            elements = _elements(self.backend.extract(example.values, solution, self.memory))
        self.memory.round += 1
        return elements

    def attempt(self, example: Example, circumstance: str) -> Solution:
        with self.trial.blame("solve_restricted", example.name, circumstance):
            return self.backend.solve_restricted(example.values, self.memory, inf)

    def prove(self, example: Example, circumstance: str) -> None:
        """Repair until certify returns a solution, which must be right, or gives up."""
        for _ in range(MAX_REPAIRS):
            answer = self.attempt(example, circumstance)
            with self.trial.case("certify", example.name, circumstance):
                verdict = self.backend.certify(example.values, answer, self.memory, inf)
                if isinstance(verdict, Solution):
                    self.judge(example, answer, verdict, "certify", circumstance)
                    self.memory.keep(self.extract(example, verdict))
                    return
                if not self.memory.keep(_elements(verdict), on_trial=True):
                    break
        self.memory.keep(self.study(example)[1])

    def judge(
        self, example: Example, answer: Solution, verdict: Solution, job: str, circumstance: str
    ) -> None:
        deed = "accepted" if verdict is answer else "repaired it into"
        with self.trial.case(job, example.name, f"{circumstance}: it {deed} a wrong answer"):
            expect_right(example, restated(self.backend, example, verdict))
            if verdict.status == Status.APPROXIMATE:
                full = self.trial.solve(self.trial.start(example), example)
                expect_no_worse(example, verdict.objective, full.objective, "the full solve's")


def _elements(returned: Any) -> Indices:
    elements = np.asarray(returned)
    expect(
        elements.ndim == 1
        and (not len(elements) or (elements.dtype.kind in "iu" and elements.min() >= 0)),
        f"elements must be a flat array of integers from 0 up, not {returned!r}",
    )
    return elements.astype(np.int64)


def _pruned(trial: Trial, settings: Settings = CERTIFIED) -> Iterator[Family]:
    """Yield the families to which the plugin's own pruning hooks apply."""
    for family in trial.families:
        backend = trial.open(family[0], settings)
        if backend and (backend.offer.universe is not None or not trial.has("open")):
            yield family


def _solvable(trial: Trial) -> Iterator[tuple[Example, Settings]]:
    for settings in (CERTIFIED, PUBLISHED) if trial.has("certify") else (PUBLISHED,):
        for family in _pruned(trial, settings):
            yield from ((example, settings) for example in family if example.objective is not None)


def _expect_like_full(learner: Learner, example: Example, full: Solution, kept: str) -> None:
    answer = restated(learner.backend, example, learner.attempt(example, f"with {kept} kept"))
    full = restated(learner.backend, example, full)
    expect(answer.has_x, f"the restricted solve is '{answer.status}', and has no x")
    expect_consistent(example, answer)
    expect(
        close(answer.objective, full.objective),
        f"the restricted solve gives {answer.objective}, and the full one {full.objective}",
    )
    if example.x is not None and full.status == Status.OPTIMAL:
        expect(
            close(answer.x, full.x),
            f"the restricted solve gives x = {brief(answer.x)}, and the full one {brief(full.x)}",
        )


def whole_universe_gives_the_full_answer(trial: Trial) -> None:
    for example, settings in _solvable(trial):
        learner = Learner(trial, example, settings)
        learner.attempt(example, "with nothing kept")
        learner = Learner(trial, example, settings)
        full, needed = learner.study(example)
        learner.memory.keep(np.r_[needed, np.arange(len(learner.memory.mask))])
        with trial.case("solve_restricted", example.name, "with every element kept"):
            _expect_like_full(learner, example, full, "every element")


def minimal_set_gives_the_full_answer(trial: Trial) -> None:
    for example, settings in _solvable(trial):
        learner = Learner(trial, example, settings)
        full, needed = learner.study(example)
        learner.memory.keep(needed)
        with trial.case("extract", example.name, f"with its minimal set {brief(needed)} kept"):
            _expect_like_full(learner, example, full, "its minimal set")


def accepts_no_wrong_answer(trial: Trial) -> None:
    random = np.random.default_rng(0)
    for family in _pruned(trial):
        for number, example in enumerate(family):
            Learner(trial, example).prove(example, "with nothing kept")

            learner, teacher = Learner(trial, example), family[number - 1]
            learner.memory.keep(learner.study(teacher)[1])
            learner.prove(example, f"with what {teacher.name!r} needs kept")

            learner = Learner(trial, example)
            needed, others = learner.study(example)[1], np.arange(len(learner.memory.mask))
            missing = random.permutation(needed)[:1]
            learner.memory.keep(np.setdiff1d(np.r_[needed, others], missing))
            learner.prove(example, f"with all but {brief(missing)} kept")

            learner = Learner(trial, example)
            learner.study(teacher)
            learner.memory.keep(others[random.random(len(others)) < 0.5])
            learner.prove(example, "with a random half kept")
        learner = Learner(trial, family[0])
        for example in (*family, *reversed(family)):
            learner.prove(example, "in a stream of its problem's examples")


def distrusts_its_memory(trial: Trial) -> None:
    random = np.random.default_rng(0)
    for family in _pruned(trial):
        taught = Learner(trial, family[0])
        for example in family:
            taught.prove(example, "in a stream of its problem's examples")
        for example in family:
            learner = _misled(taught, example, random)
            learner.prove(example, "with the arrays in its memory shuffled")


def _misled(taught: Learner, example: Example, random: np.random.Generator) -> Learner:
    """Return a new learner with most of another's elements, and its arrays shuffled."""
    learner = Learner(taught.trial, example)
    memory, kept = learner.memory, taught.memory.kept
    memory.keep(kept[random.random(len(kept)) < 0.7])
    memory.round = taught.memory.round
    for name, array in taught.memory.arrays.items():
        memory.arrays[name] = random.permutation(array.ravel()).reshape(array.shape)
    return learner


def screening_settles_nothing_wrongly(trial: Trial) -> None:
    random = np.random.default_rng(0)
    for family in _pruned(trial):
        learner = Learner(trial, family[0])
        _screen(learner, family, "with nothing kept")
        for teacher in family:
            learner.prove(teacher, "in a stream of its problem's examples")
            _screen(learner, family, f"after {teacher.name!r}")
        misled = _misled(learner, family[0], random)
        _screen(misled, family, "with the arrays in its memory shuffled")


def _screen(learner: Learner, family: Family, circumstance: str) -> None:
    def solve(row: int) -> None:
        learner.prove(family[row], "in the middle of a screen")

    trial = learner.trial
    with trial.blame("screen_batch", f"{family[0].name} and its like", circumstance):
        out = np.empty((len(family), learner.backend.problem.size))
        batch = learner.backend.screen(as_batch(family), learner.memory, out, solve)
        if batch is None:
            return
        expect(len(batch) == len(family), f"{len(batch)} answers to {len(family)}")
    for index, example in enumerate(family):
        if batch.status[index] != Status.FAILED:
            with trial.case("screen_batch", example.name, circumstance):
                expect_right(example, restated(learner.backend, example, batch[index]))
                expect_row(batch, index)


def batches_accept_no_wrong_answer(trial: Trial) -> None:
    for family in _pruned(trial):
        for teacher in (None, *family[:3]):
            learner = Learner(trial, family[0])
            if teacher:
                learner.memory.keep(learner.study(teacher)[1])
            kept = f"with what {teacher.name!r} needs kept" if teacher else "with nothing kept"
            with trial.blame("certify_batch", f"{family[0].name} and its like", kept):
                attempts = learner.backend.attempt_batch(as_batch(family), learner.memory, inf)
                expect(not attempts or len(attempts) == len(family), "an instance has no answer")
            for example, (answer, verdict) in zip(family, attempts or (), strict=False):
                with trial.case("solve_restricted_batch", example.name, kept):
                    if answer.has_x:
                        expect_consistent(example, restated(learner.backend, example, answer))
                with trial.blame("certify_batch", example.name, kept):
                    if isinstance(verdict, Solution):
                        learner.judge(example, answer, verdict, "certify_batch", kept)
                    else:
                        _elements(verdict)
                if example is teacher and example.objective is not None:
                    with trial.blame("solve_restricted_batch", example.name, kept):
                        full = trial.solve(trial.start(example), example).objective
                        expect(
                            close(answer.objective, full),
                            f"it gives {answer.objective}, and the full solve {full}",
                        )
