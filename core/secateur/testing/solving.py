"""Laws of the examples, open and solve hooks."""

from itertools import pairwise
from math import inf

import numpy as np

from ..arrays import Floats, read_only
from ..contracts.example import Example
from ..contracts.memory import Memory
from ..contracts.solution import Batch, Solution, Status
from ..dispatch.backend import Backend
from ..problems.base import Problem
from ..problems.parameters import Parameter, Values
from .answers import expect, expect_right, expect_row
from .trial import Family, Trial, as_batch, restated

#: Times that a stream passes through a problem's examples, so that a pruner gets to prune.
PASSES = 3


class Unheard(Problem):
    """A problem type that no plugin can know."""

    def objective(self, x: Floats, values: Values) -> float:
        return float(values["unheard"] @ x)


def examples_hold(trial: Trial) -> None:
    for example in trial.own_examples:
        with trial.case("examples", example.name):
            example.problem.instance(example.given)
            statuses = Status.OPTIMAL, Status.INFEASIBLE, Status.UNBOUNDED
            expect(example.status in statuses, f"no known answer is {example.status!r}")
            expect(
                (example.objective is None) != (example.status == Status.OPTIMAL),
                "an example has an objective if, and only if, it is optimal",
            )
            if example.x is not None and example.objective is not None:
                expect_right(example, Solution(Status.OPTIMAL, example.objective, example.x))


def declines_foreign_problems(trial: Trial) -> None:
    example = Example("a foreign problem type", Unheard(2, [Parameter("unheard", [1, 2])]))
    with trial.case("open" if trial.has("open") else "solve", example.name):
        expect(trial.open(example) is None, "it must return None for what it does not know")


def gives_the_known_answers(trial: Trial) -> None:
    for family in trial.families:
        for example in family:
            with trial.case("solve", example.name):
                backend = trial.start(example)
                expect_right(example, restated(backend, example, trial.solve(backend, example)))


def leaks_no_state(trial: Trial) -> None:
    families = trial.families
    for number, family in enumerate(families):
        _solve_in_sequence(trial, family, families[number - 1][0], None)


def survives_a_stale_warm_start(trial: Trial) -> None:
    for family in trial.families:
        _solve_in_sequence(trial, family, family[0], Memory())


def _solve_in_sequence(
    trial: Trial, family: Family, neighbour: Example, memory: Memory | None
) -> None:
    """Solve there and back on one state, as a user would who refills the same arrays."""
    backend, problem = trial.start(family[0]), family[0].problem
    trial.solve(trial.start(neighbour), neighbour)
    arrays = {name: np.array(value) for name, value in family[0].values.items()}
    earlier, answers = neighbour.name, []
    for example in (*family, *reversed(family)):
        for name, value in example.values.items():
            arrays[name][...] = value
        values = problem.instance({name: arrays[name] for name in example.given})
        circumstance = f"{'after' if memory is None else 'with the memory of'} {earlier!r}"
        with trial.blame("solve", example.name, circumstance):
            answers.append((example, backend.solve(values, memory, inf), circumstance))
        earlier = example.name
    # Judged last, since a later solve or a refilled array must not change an earlier solution.
    for example, solution, circumstance in answers:
        with trial.case("solve", example.name, f"{circumstance}, read after later solves"):
            expect_right(example, restated(backend, example, solution))


def batches_give_the_known_answers(trial: Trial) -> None:
    for family in trial.families:
        backend = trial.start(family[0])
        # A plugin may decline a mixed batch, and take one in which only one parameter varies.
        for part in (family, *_by_parameters(family)):
            memories = [Memory() for _ in part]
            for given in (None, memories, memories[::-1]):
                with trial.blame("solve_batch", f"{part[0].name} and its like"):
                    batch = backend.call(
                        "solve_batch",
                        instances=as_batch(part),
                        memories=given,
                        time_limit=inf,
                    )
                    if batch is not None:
                        expect(len(batch) == len(part), f"{len(batch)} answers to {len(part)}")
                        _expect_batch(trial, backend, part, batch)


def _by_parameters(family: Family) -> list[Family]:
    parts: dict[frozenset[str], list[Example]] = {}
    for example in family:
        parts.setdefault(frozenset(example.given), []).append(example)
    return list(parts.values())


def _expect_batch(trial: Trial, backend: Backend, family: Family, batch: Batch) -> None:
    for index, example in enumerate(family):
        with trial.case("solve_batch", example.name):
            expect_right(example, restated(backend, example, batch[index]))
            expect_row(batch, index)


def several_problems_get_their_own_answers(trial: Trial) -> None:
    cases = [
        (example, backend.state)
        for family in trial.families
        if (backend := trial.start(family[0])).problem is family[0].problem
        for example in family
        if example.status == Status.OPTIMAL
        and example.given.keys() <= {"cost"} <= example.values.keys()
        and example.values["cost"].shape == (example.problem.size,)
        and np.isfinite(example.values["cost"]).all()
    ]
    for pair in pairwise([*cases, *cases[:1]]):
        examples, states = zip(*pair, strict=True)
        costs = np.zeros((2, 1 + max(example.problem.size for example in examples)))
        for row, example in zip(costs, examples, strict=True):
            row[: example.problem.size] = example.values["cost"]
        with trial.blame("solve_each", examples[0].name):
            found = trial.hooks.secateur_solve_each(states=states, costs=read_only(costs))
        for index, example in enumerate(examples if found is not None else ()):
            with trial.case("solve_each", example.name):
                x, padding = np.split(found[index], [example.problem.size])
                expect(not padding.any(), "the padding of its decision is not zero")
                objective = example.problem.objective(x, example.values)
                expect_right(example, Solution(Status.OPTIMAL, objective, x))


def serves_a_pruner(trial: Trial) -> None:
    job = "certify" if trial.has("certify") else "solve"
    for family in trial.families:
        with trial.blame("open", family[0].name, "for sc.Pruner"):
            pruner = trial.pruner(family[0].problem)
        for example in list(family) * PASSES:
            with trial.case(job, example.name, "in a stream through sc.Pruner"):
                expect_right(example, pruner.solve(dict(example.given)))
