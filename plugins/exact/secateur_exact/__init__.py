"""Specialised algorithms for linear problems that are a 0/1 knapsack or a bipartite matching."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

import secateur as sc
from secateur.arrays import Floats
from secateur.problems.linear import LinearData
from secateur.problems.parameters import Values
from secateur.toolkit.duals import borrowed_duals

from . import knapsack, matching


class Algorithm(Protocol):
    def solve(self, data: LinearData, x: Floats, time_limit: float) -> int | None:
        """Fill each row of `x`, and return the work; None if some instance is not covered."""


class State(NamedTuple):
    algorithm: Algorithm
    plugins: sc.Plugins | None


@sc.hookimpl
def secateur_open(problem: sc.Problem, settings: sc.Settings) -> sc.Offer | None:
    # Options are meant for a general solver, and the published algorithm drops rows.
    if not isinstance(problem, sc.LinearProblem) or settings.options or not settings.certify:
        return None
    offer = knapsack.offer(problem) or matching.offer(problem)
    return offer and replace(offer, start=lambda: State(offer.start(), settings.plugins))


@sc.hookimpl
def secateur_solve(
    problem: sc.LinearProblem, state: State, values: Values, time_limit: float
) -> sc.Solution | None:
    data, x = problem.data(values), np.zeros((1, problem.size))
    work = state.algorithm.solve(data, x, time_limit) if time_limit > 0 else None
    if work is None:
        return None
    objective = float(data.cost @ x[0] + data.offset)
    return _solution(problem, state, data.cost.copy(), x[0], objective, work)


@sc.hookimpl
def secateur_solve_batch(
    problem: sc.LinearProblem, state: State, instances: sc.Instances, time_limit: float
) -> sc.Batch | None:
    data, x = problem.data(instances.merged()), np.zeros((len(instances), problem.size))
    work = state.algorithm.solve(data, x, time_limit) if time_limit > 0 else None
    if work is None:
        return None
    objective = np.einsum("...i,...i->...", data.cost, x) + data.offset
    cost = data.cost if problem.integer.any() else data.cost.copy()  # An LP's duals need it later.

    def solution(index: int) -> sc.Solution:
        own = cost[index] if cost.ndim > 1 else cost
        return _solution(problem, state, own, x[index], float(objective[index]), 0)

    status = np.empty(len(x), dtype=object)
    status.fill(sc.Status.OPTIMAL)
    return sc.Batch(status, objective, x, work, solution)


@sc.hookimpl
def secateur_solve_each(states: Sequence[State], costs: Floats) -> Floats | None:
    return knapsack.solve_each([state.algorithm for state in states], costs)


def _solution(
    problem: sc.LinearProblem, state: State, cost: Floats, x: Floats, objective: float, work: int
) -> sc.Solution:
    if problem.integer.any():
        return sc.Solution(sc.Status.OPTIMAL, objective, x, work, bound=objective)
    duals = borrowed_duals(problem, problem.defaults._replace(cost=cost), state.plugins)
    return sc.Solution(sc.Status.OPTIMAL, objective, x, work, **duals)
