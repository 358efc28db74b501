"""Submodular backend: lazy greedy selection, and the multilinear extension of coverage."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import secateur as sc
from secateur.arrays import Floats, Indices
from secateur.problems.parameters import Values

if TYPE_CHECKING:
    from .selector import Selector

#: A proof saves only the queueing of items. With fewer, that costs less than a second solve.
MANY_ITEMS = 30_000


@sc.hookimpl
def secateur_open(problem: sc.Problem, settings: sc.Settings) -> sc.Offer | None:
    if not isinstance(problem, sc.Coverage | sc.FacilityLocation | sc.Submodular):
        return None

    def start() -> "Selector":
        for option in settings.options:
            raise ValueError(f"the submodular backend has no option {option!r}")
        from .selector import Selector

        return Selector(problem)

    # A proof must ask a user's function everything that lazy greedy would.
    may_pay = problem.size >= MANY_ITEMS and not isinstance(problem, sc.Submodular)
    return sc.Offer(
        50,
        "greedy selection reaches 1 - 1/e of the optimum",
        start,
        universe=problem.size,
        elements="items",
        work="gains evaluated",
        outlook=sc.Outlook.MAY_PAY if may_pay else sc.Outlook.NO_GAIN,
    )


@sc.hookimpl
def secateur_solve(state: "Selector", values: Values, time_limit: float) -> sc.Solution:
    return state.solve(values, None, time_limit)


@sc.hookimpl
def secateur_solve_restricted(
    state: "Selector", values: Values, memory: sc.Memory, time_limit: float
) -> sc.Solution:
    return state.solve(values, memory.kept, time_limit)


@sc.hookimpl
def secateur_extract(solution: sc.Solution) -> Indices:
    return solution.order


@sc.hookimpl
def secateur_certify(
    state: "Selector", values: Values, solution: sc.Solution, time_limit: float
) -> sc.Solution:
    return state.certify(values, solution, time_limit)


@sc.hookimpl
def secateur_solve_smoothed(problem: sc.Problem, values: Values, gamma: float) -> sc.Solution:
    if not isinstance(problem, sc.Coverage):
        raise ValueError(f"only Coverage has a smoothed form, not {problem!r}")
    from . import multilinear

    return multilinear.solve(problem.budget, values["probabilities"], values["weights"], gamma)


@sc.hookimpl
def secateur_smoothed_vjp(
    solution: sc.Solution, cotangent: Floats, names: Sequence[str]
) -> Mapping[str, Floats]:
    from . import multilinear

    return multilinear.differentiate(solution.evidence, cotangent, names)
