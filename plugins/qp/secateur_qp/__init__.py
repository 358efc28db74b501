"""Smoothed solves of linear problems on PIQP, and their derivatives."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import secateur as sc
from secateur.arrays import Floats
from secateur.problems.parameters import Values

if TYPE_CHECKING:
    from .smoothing import Smoothing

sc.require("piqp")


@sc.hookimpl
def secateur_open(problem: sc.Problem) -> sc.Offer | None:
    if not isinstance(problem, sc.LinearProblem):
        return None

    def start() -> "Smoothing":
        from .smoothing import Smoothing

        return Smoothing(problem)

    return sc.Offer(20, "a smoothed LP is a projection onto its polyhedron", start)


@sc.hookimpl
def secateur_solve_smoothed(
    state: "Smoothing", values: Values, gamma: float, memory: sc.Memory | None
) -> sc.Solution:
    return state.solve(values, gamma, memory)


@sc.hookimpl
def secateur_smoothed_vjp(
    state: "Smoothing", solution: sc.Solution, cotangent: Floats, names: Sequence[str]
) -> Mapping[str, Floats]:
    return state.differentiate(solution, cotangent, names)
