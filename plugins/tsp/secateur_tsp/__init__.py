"""Exact travelling-salesman tours on HiGHS, with subtour rows added lazily."""

from typing import TYPE_CHECKING

import secateur as sc
from secateur.arrays import Indices
from secateur.problems.parameters import Values

if TYPE_CHECKING:
    from .tours import Tours

sc.require("highspy")


@sc.hookimpl
def secateur_open(problem: sc.Problem, settings: sc.Settings) -> sc.Offer | None:
    if not isinstance(problem, sc.Tour):
        return None

    def start() -> "Tours":
        from .tours import Tours

        return Tours(problem, settings)

    reason = "a tour is a MIP with subtour rows added as needed"
    return sc.Offer(
        50, reason, start, universe=0, elements="subtour rows", work="rows x iterations"
    )


@sc.hookimpl
def secateur_solve(
    state: "Tours", values: Values, memory: sc.Memory | None, time_limit: float
) -> sc.Solution:
    return state.solve(values["cost"], memory, time_limit)


@sc.hookimpl
def secateur_solve_restricted(
    state: "Tours", values: Values, memory: sc.Memory, time_limit: float
) -> sc.Solution:
    return state.solve_restricted(values["cost"], memory, time_limit)


@sc.hookimpl
def secateur_extract(state: "Tours", solution: sc.Solution, memory: sc.Memory) -> Indices:
    return state.number(solution.evidence.needed if solution.evidence else [], memory)


@sc.hookimpl
def secateur_certify(
    state: "Tours", solution: sc.Solution, memory: sc.Memory
) -> sc.Solution | Indices:
    if solution.evidence is not None and not len(solution.evidence.broken):
        return solution
    return state.number(solution.evidence.broken if solution.evidence else [], memory)
