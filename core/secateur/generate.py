"""Seeded problems and data of the kinds that the field benchmarks on. None needs a download."""

from typing import Any

import numpy as np

from .arrays import Floats
from .problems.linear import LinearProblem
from .problems.path import ShortestPath


def grid(rows: int, columns: int, two_way: bool = False, seed: int = 0) -> ShortestPath:
    """Route from the top left of a grid to the bottom right, with costs between 1 and 2.

    Edges lead right and down, listed row by row as in PyEPO; with `two_way`, their reverses follow.
    """
    edges = []
    for row in range(rows):
        first = row * columns
        edges += [(node, node + 1) for node in range(first, first + columns - 1)]
        edges += [
            (node, node + columns) for node in range(first, first + columns) if row < rows - 1
        ]
    if two_way:
        edges += [(head, tail) for tail, head in edges]
    cost = np.random.default_rng(seed).uniform(1, 2, len(edges))
    return ShortestPath(edges, cost, 0, rows * columns - 1, nodes=range(rows * columns))


def crew_pairing(flights: int, pairings: int, seed: int = 0) -> LinearProblem:
    """Cover every flight exactly once with crew pairings, at least cost: the LP relaxation.

    A pairing is 2 to 8 flights in time order, paid for by the hour plus its waits. Each flight can
    also be staffed alone, dearly.
    """
    from scipy import sparse

    random = np.random.default_rng(seed)
    hours = random.uniform(1, 4, flights)
    waits = random.integers(1, max(flights // 8, 2), (pairings, 8))
    legs = (random.integers(flights, size=(pairings, 1)) + waits.cumsum(axis=1)) % flights
    flown = np.arange(8) < random.integers(2, 9, (pairings, 1))
    covers = sparse.csr_array(
        (np.ones(flown.sum()), (legs[flown], flown.nonzero()[0])), shape=(flights, pairings)
    ).sign()
    cost = (hours @ covers + 0.1 * (waits * flown).sum(axis=1) + 2) * random.uniform(1, 2, pairings)
    A = sparse.hstack([covers, sparse.eye_array(flights)])
    return LinearProblem(100 * np.r_[cost, 10 * hours], A, 1, 1)


def dense_lp(rows: int, columns: int, seed: int = 0) -> LinearProblem:
    """Maximise a random direction over random half-spaces that surround the origin."""
    random = np.random.default_rng(seed)
    return LinearProblem(
        random.standard_normal(columns),
        random.standard_normal((rows, columns)),
        row_upper=random.uniform(1, 2, rows),
        lower=-np.inf,
        sense="max",
    )


def auction(goods: int, bids: int, seed: int = 0) -> LinearProblem:
    """Accept bids on bundles so that no good is sold twice: the LP relaxation."""
    random = np.random.default_rng(seed)
    wants = np.zeros((goods, bids))
    for bid in wants.T:
        bid[random.choice(goods, min(int(random.integers(2, 25)), goods), replace=False)] = 1
    price = random.uniform(1, 100, goods) @ wants * random.uniform(0.7, 1.3, bids)
    return LinearProblem(price, wants, row_upper=1, upper=1, sense="max")


def costs_from_features(
    examples: int, size: int, features: int = 5, degree: int = 4, noise: float = 0.5, seed: Any = 0
) -> tuple[Floats, Floats]:
    """Draw features, and positive costs that are a noisy polynomial of them.

    This is the set-up of Elmachtoub and Grigas. Above degree 1 a linear model cannot fit the
    costs, which is where training for decisions gains.
    """
    random = np.random.default_rng(seed)
    x = random.standard_normal((examples, features))
    mixing = random.integers(2, size=(features, size))
    cost = ((x @ mixing / features**0.5 + 3) ** degree + 1) / 3.5**degree
    return x, cost * random.uniform(1 - noise, 1 + noise, cost.shape)
