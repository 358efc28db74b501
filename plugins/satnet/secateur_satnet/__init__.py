"""SATNet backend: coordinate descent on the semidefinite relaxation of MAXSAT."""

from collections.abc import Mapping, Sequence
from itertools import product
from types import ModuleType
from typing import Any

import numpy as np

import secateur as sc
from secateur.arrays import Floats
from secateur.problems.clauses import SoftClauses
from secateur.problems.parameters import Values


@sc.hookimpl
def secateur_open(problem: sc.Problem, settings: sc.Settings) -> sc.Offer | None:
    if not isinstance(problem, SoftClauses):
        return None

    def start() -> ModuleType:
        for option in settings.options:
            raise ValueError(f"the satnet backend has no option {option!r}")
        from . import mixing

        return mixing

    return sc.Offer(50, "the mixing method relaxes clauses", start, work="sweeps")


@sc.hookimpl
def secateur_solve_smoothed(problem: SoftClauses, state: ModuleType, values: Values) -> sc.Solution:
    return state.solve(values, problem.sweeps)


@sc.hookimpl
def secateur_smoothed_vjp(
    state: ModuleType, solution: sc.Solution, cotangent: Floats, names: Sequence[str]
) -> Mapping[str, Floats]:
    return state.differentiate(solution.evidence, cotangent, names)


@sc.hookimpl
def secateur_examples() -> list[Any]:
    from secateur.testing import Example

    problem, random, examples = SoftClauses(5), np.random.default_rng(0), []
    for held in range(3):
        clauses, first = random.normal(size=(6, 4)), np.arange(5) < held
        given = {
            "couplings": clauses @ clauses.T,
            "given": first,
            "probabilities": random.random(5),
        }
        values = problem.instance(given)
        points = np.where(first, values["probabilities"], list(product((0, 1), repeat=5)))
        best = min(problem.objective(x, values) for x in points)
        examples.append(Example(f"clauses with {held} given", problem, given, objective=best))
    return examples
