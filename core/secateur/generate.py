"""Seeded problems and data of the kinds that the field benchmarks on. None needs a download."""

from typing import Any

import numpy as np

from .arrays import Floats
from .problems.affine import AffineMap
from .problems.linear import LinearProblem
from .problems.parameters import Parameter
from .problems.path import ShortestPath
from .problems.tour import Tour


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


def power_grid(side: int, hours: int, seed: int = 0) -> tuple[LinearProblem, dict[str, Floats]]:
    """Meet the loads on a square grid of power lines at least cost, and draw `hours` instances.

    The parameters are each bus's `load` and the share of their capacity that four regions' `wind`
    farms can give. Loads follow the day, the week and the weather. The variables are the plants'
    output, the load shed at each bus, the lines' flows and the buses' voltage angles.
    """
    from scipy import sparse

    if side < 2 or hours < 1:
        raise ValueError(f"a power grid needs a side of 2 and 1 hour, not {side} and {hours}")
    random, buses = np.random.default_rng(seed), sparse.eye_array(side * side, format="csr")
    region = np.add.outer(*np.outer([2, 1], 2 * np.arange(side) // side)).ravel()
    usual = random.lognormal(3, 0.7, side * side)
    hour = np.arange(hours)[:, None]
    cycle = 0.8 - 0.2 * np.cos(2 * np.pi * hour / 24) - 0.1 * (hour // 24 % 7 >= 5)
    periods, phases = random.uniform(30, 200, (5, 8)), random.uniform(0, 2 * np.pi, (5, 8))
    weather = np.sin(2 * np.pi * hour[:, None] / periods + phases).mean(axis=1)
    load = usual * (cycle + 0.15 * weather[:, region]) * random.normal(1, 0.01, (hours, len(usual)))
    wind = np.clip(0.4 + 0.8 * weather[:, 4:], 0, 1)

    sites = random.choice(len(usual), max(len(usual) // 6, 2), replace=False)
    windy = np.arange(len(sites)) % 4 == 1
    capacity = random.uniform(0.3, 1.7, len(sites))
    capacity *= 1.3 * usual.sum() / capacity[~windy].sum()
    tails, heads = np.array(grid(side, side).edges).T
    ends, admittance = buses[tails] - buses[heads], random.uniform(0.5, 2, len(tails))
    A = sparse.block_array(
        [
            [buses[sites].T, buses, -ends.T, None],
            [None, None, sparse.eye_array(len(tails)), -sparse.diags_array(admittance) @ ends],
        ]
    )
    price = np.where(windy, 0, random.uniform(20, 90, len(sites)))
    limit = np.r_[random.uniform(150, 450, len(tails)), 0, np.full(len(usual) - 1, np.inf)]
    cost = np.r_[price, np.full(len(usual), 1000), np.zeros(len(limit))]
    lower = np.r_[np.zeros(len(sites) + len(usual)), -limit]
    farms = np.zeros((len(cost), 4))
    farms[np.flatnonzero(windy), region[sites[windy]]] = capacity[windy]
    shed = sparse.eye_array(len(cost), len(usual), k=-len(sites))
    sides = AffineMap(np.zeros(A.shape[0]), {"load": sparse.eye_array(A.shape[0], len(usual))})
    upper = AffineMap(np.r_[capacity * ~windy, 0 * usual, limit], {"load": shed, "wind": farms})
    problem = LinearProblem(cost, A, lower=lower).with_parameters(
        [Parameter("load", load[0]), Parameter("wind", wind[0])],
        {"row_lower": sides, "row_upper": sides, "upper": upper},
    )
    return problem, {"load": load, "wind": wind}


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


def knapsack(items: int, rows: int = 2, seed: int = 0) -> LinearProblem:
    """Pack the most value. Weights lie between 3 and 8, and each capacity is a fifth of the total.

    That is the field's usual multi-dimensional knapsack: weights have two decimals.
    """
    random = np.random.default_rng(seed)
    weights = random.integers(300, 800, (rows, items)) / 100
    capacity = np.ceil(weights.sum(axis=1) / 5)
    value = random.uniform(1, 10, items)
    return LinearProblem(value, weights, row_upper=capacity, upper=1, integer=True, sense="max")


def _row_and_column_sums(rows: int, columns: int) -> Any:
    from scipy import sparse

    by_row = sparse.kron(sparse.eye_array(rows), np.ones((1, columns)))
    return sparse.vstack([by_row, sparse.kron(np.ones((1, rows)), sparse.eye_array(columns))])


def matching(size: int, seed: int = 0) -> LinearProblem:
    """Pair `size` items with as many others, each at most once, for most value: an integral LP.

    Variable `size * i + j` pairs i with j.
    """
    value = np.random.default_rng(seed).random(size * size)
    return LinearProblem(value, _row_and_column_sums(size, size), row_upper=1, upper=1, sense="max")


def diverse_matching(
    size: int, share: float = 0.25, fields: int = 4, seed: int = 0
) -> LinearProblem:
    """A `matching` with at least `share` of its pairs within a field, and as many across."""
    from scipy import sparse

    left, right = np.random.default_rng(seed).integers(fields, size=(2, size))
    same, plain = np.equal.outer(left, right).ravel(), matching(size, seed)
    A = sparse.vstack([plain.A, [share - same, share - ~same]])
    sides = np.r_[plain.defaults.row_upper, 0, 0]
    return LinearProblem(
        plain.defaults.cost, A, row_upper=sides, upper=1, integer=True, sense="max"
    )


def transport(sources: int, sinks: int, seed: int = 0) -> LinearProblem:
    """Meet each sink's demand from sources of limited supply, at least cost."""
    random = np.random.default_rng(seed)
    demand, supply = random.uniform(5, 15, sinks), random.uniform(1, 2, sources)
    supply *= 1.3 * demand.sum() / supply.sum()
    return LinearProblem(
        random.uniform(1, 10, sources * sinks),
        _row_and_column_sums(sources, sinks),
        row_lower=np.r_[np.full(sources, -np.inf), demand],
        row_upper=np.r_[supply, np.full(sinks, np.inf)],
    )


def portfolio(
    assets: int, held: int | None = None, sectors: int = 4, seed: int = 0
) -> LinearProblem:
    """Invest a budget of 1 for the most return, within limits on sectors and on factor risk.

    The parameter is `returns`. The first `assets` variables are the weights. With `held`, at most
    that many are positive, and as many binary variables follow.
    """
    from scipy import sparse

    if not sectors / 2 <= (held or assets) <= assets:
        raise ValueError(
            f"with {sectors} sectors, a portfolio holds from {(sectors + 1) // 2} of its assets "
            f"to all {assets}, not {held or assets}"
        )
    random = np.random.default_rng(seed)
    in_sector = np.arange(assets) % sectors == np.arange(sectors)[:, None]
    exposure = random.standard_normal((3, assets))
    exposure -= exposure[:, : held or assets].mean(axis=1, keepdims=True)  # So that it is feasible.
    A = sparse.csr_array(np.vstack([np.ones(assets), in_sector, exposure]))
    lower, upper = (
        np.r_[1, np.zeros(sectors), [-0.2] * 3],
        np.r_[1, np.full(sectors, 2 / sectors), [0.2] * 3],
    )
    cap = min(2 / (held or min(assets, 10)), 1)
    if held:
        eye = sparse.eye_array(assets)
        A = sparse.block_array([[A, None], [eye, -cap * eye], [None, np.ones((1, assets))]])
        lower, upper = (
            np.r_[lower, np.full(assets + 1, -np.inf)],
            np.r_[upper, np.zeros(assets), held],
        )
    binary, returns = np.arange(A.shape[1]) >= assets, random.normal(0.01, 0.03, assets)
    pays = sparse.eye_array(len(binary), assets)
    plain = LinearProblem(
        pays @ returns, A, lower, upper, 0, np.where(binary, 1, cap), binary, "max"
    )
    maps = {"cost": AffineMap(np.zeros(len(binary)), {"returns": pays})}
    return plain.with_parameters([Parameter("returns", returns)], maps)


def tour(cities: int, seed: int = 0) -> Tour:
    """Visit random points of the unit square."""
    points = np.random.default_rng(seed).random((cities, 2))
    return Tour(np.linalg.norm(points[:, None] - points, axis=2))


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
