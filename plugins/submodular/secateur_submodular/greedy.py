"""Lazy greedy, written once: compiled for matrices, and run by Python for a user's function."""

from math import inf
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numba import objmode
from numba.extending import overload

from secateur.arrays import Floats, Indices
from secateur.toolkit.kernels import kernel

from .rows import Rows, entry, span


class Served(NamedTuple):
    """How the items picked so far serve the targets of a matrix.

    Attributes:
        covering: True for coverage, False for facility location.
        level: For each target, the weight still uncovered, or else the best similarity.
    """

    rows: Rows
    covering: bool
    weights: Floats
    level: Floats


def gain(progress: Any, item: int) -> float:
    """Return what an item would add to those picked so far."""
    return progress.gain(item)


def pick(progress: Any, item: int) -> None:
    """Add an item to those picked so far."""
    progress.pick(item)


@overload(gain, jit_options={"fastmath": {"reassoc", "contract"}})
def _matrix_gain(progress: Any, item: int) -> Any:
    def compiled(progress: Any, item: int) -> float:
        rows, covering, weights, level = progress
        start, count = span(rows, item)
        total = 0.0
        if covering:
            for offset in range(count):
                target, value = entry(rows, start, offset)
                total += value * level[target]
        else:
            for offset in range(count):
                target, value = entry(rows, start, offset)
                total += weights[target] * max(value - level[target], 0.0)
        return total

    return compiled


@overload(pick)
def _matrix_pick(progress: Any, item: int) -> Any:
    def compiled(progress: Any, item: int) -> None:
        rows, covering, _, level = progress
        start, count = span(rows, item)
        for offset in range(count):
            target, value = entry(rows, start, offset)
            level[target] = level[target] * (1 - value) if covering else max(level[target], value)

    return compiled


@kernel
def _now() -> float:
    with objmode(now="float64"):
        now = perf_counter()
    return now


@kernel
def first_gains(progress: Any, items: Indices) -> Floats:
    """Return what each item would add."""
    gains = np.empty(len(items))
    for index in range(len(items)):
        gains[index] = gain(progress, items[index])
    return gains


@kernel
def lazy_greedy(
    progress: Any, items: Indices, bounds: Floats, budget: int, deadline: float
) -> tuple[Indices, Floats, int]:
    """Pick the item of greatest gain, the lowest on a tie, until budget, items or time run out.

    `items` must ascend, and `bounds` be at least their gains. Gains only fall as items are picked,
    so an item is evaluated only when its last known gain is the greatest. Return the picks, their
    gains, and the number of evaluations.
    """
    tree = _tournament(bounds)
    evaluated_at = np.full(len(items), -1)
    order = np.empty(min(budget, len(items)), dtype=np.int64)
    gains = np.empty(len(order))
    evaluations = 0
    for step in range(len(order)):
        if deadline < inf and _now() >= deadline:
            return order[:step], gains[:step], evaluations
        index = _leader(tree)
        while evaluated_at[index] != step:
            _enter(tree, index, gain(progress, items[index]))
            evaluated_at[index] = step
            evaluations += 1
            index = _leader(tree)
        order[step], gains[step] = items[index], tree[1]
        pick(progress, items[index])
        _enter(tree, index, -inf)
    return order, gains, evaluations


@kernel
def _tournament(scores: Floats) -> Floats:
    """Return a tree whose second half holds the scores. Node i is the greater of 2i and 2i + 1.

    Unlike a heap, it is walked without a branch that the processor could mispredict.
    """
    leaves = 1
    while leaves < len(scores):
        leaves *= 2
    tree = np.empty(2 * leaves)
    for index in range(leaves):
        tree[leaves + index] = scores[index] if index < len(scores) else -inf
    for node in range(leaves - 1, 0, -1):
        tree[node] = max(tree[2 * node], tree[2 * node + 1])
    return tree


@kernel
def _leader(tree: Floats) -> int:
    """Return the index of the greatest score, the lowest on a tie."""
    node, leaves = 1, len(tree) // 2
    while node < leaves:
        node = 2 * node + (tree[2 * node] < tree[2 * node + 1])
    return node - leaves


@kernel
def _enter(tree: Floats, index: int, score: float) -> None:
    node = len(tree) // 2 + index
    while node > 1:
        tree[node] = score
        score = max(score, tree[node ^ 1])
        node >>= 1
    tree[1] = score
