"""The smoothed coverage problem, and its derivative through the KKT conditions."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

import secateur as sc
from secateur.arrays import Floats, Indices
from secateur.toolkit.kernels import kernel

from .ascent import ascend
from .rows import Matrix, Rows

#: The backward pass factorises a dense matrix with a row for each fractional entry of x.
MAX_FRACTIONAL = 8000


class Point(NamedTuple):
    """A stationary point. `x` and `odds` have a row for each of the `used` items alone."""

    used: Indices
    x: Floats
    odds: Matrix
    missed: Floats
    uncovered: Floats
    gamma: float
    budget_binds: bool


def solve(budget: int, probabilities: Matrix, weights: Floats, gamma: float) -> sc.Solution:
    """Find a stationary point. It starts from zero, so that the instance alone decides which."""
    if not 0 < gamma < inf:
        raise ValueError(f"gamma must be a number above zero, not {gamma!r}")
    size = probabilities.shape[0]
    x, stationary, binds, work = np.zeros(size), True, False, 0
    if budget:
        x, stationary, binds, work = ascend(
            Rows.of(probabilities), weights, size, budget, float(gamma)
        )
    used = np.flatnonzero(x)
    missed, odds = sc.Coverage.terms(x[used], probabilities[used])
    point = Point(used, x[used], odds, missed, weights * missed, gamma, binds)
    status = sc.Status.APPROXIMATE if stationary else sc.Status.LIMIT
    return sc.Solution(status, float(weights @ (1 - missed)), x, work, point)


def differentiate(point: Point, cotangent: Floats, names: Sequence[str]) -> dict[str, Floats]:
    """Differentiate `cotangent @ x` by the named parameters."""
    adjoint = _adjoint(point, cotangent[point.used])
    # The result is the derivative of `adjoint @ slope`, where slope = odds @ uncovered.
    pull = adjoint @ point.odds
    gradients = {"weights": point.missed * pull}
    if "probabilities" in names:
        gradients["probabilities"] = result = np.zeros((len(cotangent), len(pull)))
        odds = _dense(point.odds)
        _by_probabilities(point.used, point.x, odds, point.uncovered, adjoint, pull, result)
    return {name: gradients[name] for name in names}


@kernel
def _by_probabilities(
    used: Indices,
    x: Floats,
    odds: Floats,
    uncovered: Floats,
    adjoint: Floats,
    pull: Floats,
    result: Floats,
) -> None:
    for row in range(len(used)):
        item, share, own = used[row], x[row], adjoint[row]
        for target in range(len(pull)):
            uncovered_by_others = uncovered[target] * (1 + share * odds[row, target])
            pull_of_others = pull[target] - own * odds[row, target]
            result[item, target] = uncovered_by_others * (own - share * pull_of_others)


def _adjoint(point: Point, cotangent: Floats) -> Floats:
    """Solve the KKT system of the fractional entries. Those at a bound stay there."""
    adjoint = np.zeros(len(point.x))
    free = np.flatnonzero(point.x < 1)
    count = len(free)
    if count <= point.budget_binds:
        return adjoint
    if count > MAX_FRACTIONAL:
        raise ValueError(
            f"x has {count:,} fractional entries, and the backward pass takes at most "
            f"{MAX_FRACTIONAL:,}: lower gamma"
        )
    odds = point.odds if count == len(adjoint) else point.odds[free]
    half = odds * np.sqrt(point.uncovered / (2 * point.gamma))
    size = count + point.budget_binds
    system, side = np.ones((size, size)), np.zeros(size)
    system[:count, :count] = _dense(half @ half.T)
    np.fill_diagonal(system, np.arange(size) < count)
    side[:count] = cotangent[free] / (2 * point.gamma)
    try:
        adjoint[free] = np.linalg.solve(system, side)[:count]
    except np.linalg.LinAlgError:  # The point lies on a ridge, so take the least movement.
        adjoint[free] = np.linalg.lstsq(system, side, rcond=None)[0][:count]
    return adjoint


def _dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
