"""Convex quadratic programs on DAQP and PIQP, with certified pruning."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import secateur as sc
from secateur.arrays import Floats, Indices
from secateur.problems.parameters import Values

if TYPE_CHECKING:
    from .state import State

sc.require("daqp")
sc.require("piqp")

#: With fewer columns and rows than this, a warm solve costs no more than a pruned one.
PRUNE_FROM = 200
#: A new column rests at its lower bound, and a new row is slack.
PLACES = {name: {"columns": -1, "rows": 0} for name in ("places", "faces")}


@sc.hookimpl
def secateur_open(problem: sc.Problem, settings: sc.Settings) -> sc.Offer | None:
    if not isinstance(problem, sc.QuadraticProblem) or problem.integer.any() or not problem.size:
        return None
    if settings.variant not in ("", "daqp", "piqp"):
        raise ValueError(f"choose 'quadratic:daqp' or 'quadratic:piqp', not {settings.variant!r}")

    def start() -> "State":
        if settings.options:
            raise ValueError(f"this backend has no options, but got {', '.join(settings.options)}")
        from .state import State

        return State(problem, settings)

    from .full import suits_condensing

    variables = sum(problem.A.shape)
    pays = variables >= PRUNE_FROM and not suits_condensing(problem, problem.defaults)
    return sc.Offer(
        30,
        "DAQP and PIQP solve convex quadratic programs",
        start,
        universe=variables,
        elements="columns and rows",
        work="iterations",
        outlook=sc.Outlook.PAYS if pays else sc.Outlook.NO_GAIN,
        effort=lambda state: state.full.effort(),
        axes=("columns", "rows"),
        arrays=PLACES,
    )


@sc.hookimpl
def secateur_follow(problem: sc.QuadraticProblem, state: "State", change: sc.Change) -> bool | None:
    if change.rows is not None:
        return None
    state.full.follow(problem)
    return True


@sc.hookimpl
def secateur_solve(
    problem: sc.QuadraticProblem,
    state: "State",
    values: Values,
    memory: sc.Memory | None,
    time_limit: float,
) -> sc.Solution:
    return state.solve(problem.data(values), memory, time_limit)


@sc.hookimpl
def secateur_solve_restricted(
    problem: sc.QuadraticProblem,
    state: "State",
    values: Values,
    memory: sc.Memory,
    time_limit: float,
) -> sc.Solution:
    return state.pruning.solve(problem.data(values), memory, time_limit)


@sc.hookimpl
def secateur_extract(
    problem: sc.QuadraticProblem,
    state: "State",
    values: Values,
    solution: sc.Solution,
    memory: sc.Memory,
) -> Indices:
    state.note(solution)
    return state.pruning.extract(problem.data(values), solution, memory)


@sc.hookimpl
def secateur_certify(state: "State", solution: sc.Solution) -> sc.Solution | Indices:
    return state.pruning.certify(solution)


@sc.hookimpl
def secateur_screen_batch(
    problem: sc.QuadraticProblem, state: "State", instances: sc.Instances, memory: sc.Memory
) -> sc.Batch | None:
    return state.screen(problem, instances, memory)


@sc.hookimpl
def secateur_solve_smoothed(
    problem: sc.QuadraticProblem,
    state: "State",
    values: Values,
    gamma: Any,
    memory: sc.Memory | None,
) -> sc.Solution:
    return state.smoothing.at(gamma).solve(problem.data(values), memory)


@sc.hookimpl
def secateur_smoothed_vjp(
    state: "State", solution: sc.Solution, cotangent: Floats, names: Sequence[str]
) -> Mapping[str, Floats]:
    evidence = solution.evidence
    return state.smoothing.at(evidence.gamma).differentiate(evidence, cotangent, names)
