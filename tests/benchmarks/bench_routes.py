"""Routes whose edge times move by up to 10%, against SciPy's and networkx's Dijkstra."""

from time import perf_counter

import networkx as nx
import numpy as np
from report import duration, geometric_mean, ratio, row, table, timed, wanted
from scipy import sparse
from scipy.sparse import csgraph

import secateur as sc
from secateur import generate
from support import DATA

PAIRS = 5
#: networkx is timed on this many instances of each stream. It has nothing to learn.
NETWORKX_SAMPLE = 10


def networks(quick):
    """Yield a name, the edges as pairs of node numbers, and their usual times or a whole stream."""
    roads = DATA / "roads"
    if quick or not roads.is_dir():
        print("" if quick else f"\nSkipped: the real roads, as {roads} is absent.")
        grid = generate.grid(20, 20, two_way=True)
        yield "grid", np.array(grid.edges), grid.parameter("cost").default
        return
    city = nx.convert_node_labels_to_integers(nx.read_graphml(roads / "osm/pittsburgh.graphml.gz"))
    for name, source in (
        ("Pittsburgh", city),
        ("Chicago", roads / "tntp/ChicagoRegional_net.tntp.gz"),
    ):
        weight = "length" if source is city else "free_flow_time"
        problem = sc.load(source, source=1, target=2, weight=weight)
        yield name, np.array(problem.edges), problem.parameter("cost").default
    edges = np.loadtxt(roads / "manhattan_hourly/edges.csv.gz", delimiter=",", dtype=int)
    times = np.loadtxt(roads / "manhattan_hourly/week.csv.gz", delimiter=",")
    yield "Manhattan", edges[:, 1:], times[:, 9]
    saturday = np.loadtxt(roads / "manhattan_hourly/sat.csv.gz", delimiter=",")
    yield "Manhattan, its 48 real hours", edges[:, 1:], np.r_[times.T[1:], saturday.T[1:]].copy()


def adjacency(edges):
    """Return a CSR matrix that keeps parallel edges, and the edge of each of its entries."""
    nodes, order = edges.max() + 1, np.argsort(edges[:, 0], kind="stable")
    start = np.r_[0, np.bincount(edges[:, 0], minlength=nodes).cumsum()].astype(np.int32)
    entries = np.ones(len(edges)), edges[order, 1].astype(np.int32), start
    return sparse.csr_array(entries, shape=(nodes, nodes)), order


def with_scipy(matrix, sorted_costs, source, target):
    lengths = []
    for matrix.data in sorted_costs:
        lengths.append(
            csgraph.dijkstra(matrix, indices=source, return_predecessors=True)[0][target]
        )
    return np.array(lengths)


def networkx_seconds(edges, costs, source, target, truth):
    """Time networkx's fastest search alone: writing the new weights into the graph is free."""
    seconds = 0.0
    for cost, expected in zip(costs, truth, strict=False):
        graph, dearest_first = nx.DiGraph(), np.argsort(-cost)
        graph.add_weighted_edges_from(
            zip(*edges[dearest_first].T.tolist(), cost[dearest_first].tolist(), strict=True)
        )
        started = perf_counter()
        length, _ = nx.bidirectional_dijkstra(graph, source, target)
        seconds += perf_counter() - started
        assert np.isclose(length, expected)
    return seconds / len(costs)


def one_by_one(make_solver, costs):
    """Return each route's length, and the seconds of the solves that were not verified."""
    solver, lengths, unverified = make_solver(), [], []
    for cost in costs:
        started = perf_counter()
        solution = solver.solve(cost=cost)
        if solution.status == "unverified":
            unverified.append(perf_counter() - started)
        lengths.append(solution.objective)
    return np.array(lengths), unverified


def race(edges, usual, source, target, count, random):
    costs = usual if usual.ndim == 2 else usual * random.uniform(0.9, 1.1, (count, len(usual)))
    count = len(costs)
    matrix, order = adjacency(edges)
    problem = sc.ShortestPath(edges.tolist(), costs[0], source, target)
    sc.Pruner(problem)  # Loads the compiled kernels.
    seconds = {}
    seconds["scipy"], truth = timed(with_scipy, matrix, costs.take(order, axis=1), source, target)
    seconds["networkx"] = count * networkx_seconds(
        edges, costs[:NETWORKX_SAMPLE], source, target, truth
    )
    seconds["solver"], (full, _) = timed(one_by_one, lambda: sc.Solver(problem), costs)
    seconds["pruner"], (pruned, _) = timed(one_by_one, lambda: sc.Pruner(problem), costs)
    seconds["batch"], batch = timed(lambda: sc.Pruner(problem).solve_batch(cost=costs).objective)
    assert np.allclose([full, pruned, batch], truth, rtol=1e-12, atol=0)
    seconds["published"], (unchecked, exploits) = timed(
        one_by_one, lambda: sc.Pruner(problem, certify=False, seed=0), costs
    )
    seconds["exploit"] = count * np.mean(exploits)
    return {side: total / count for side, total in seconds.items()}, np.mean(
        ~np.isclose(unchecked, truth, rtol=1e-12, atol=0)
    )


def run(options):
    count = 12 if options.quick else 300
    table(
        f"Routes: {count} instances for each of {PAIRS} random pairs of nodes (geometric means)",
        *("Network", "SciPy", "Solver", "Pruner", "vs SciPy (worst pair)", "vs networkx"),
        *("batch vs SciPy", "unchecked vs SciPy: exploit rounds, stream", "unchecked mistakes"),
    )
    for name, edges, usual in networks(options.quick):
        if not wanted(options, name):
            continue
        random = np.random.default_rng(2027)
        part = csgraph.connected_components(adjacency(edges)[0].tocoo(), connection="strong")[1]
        pairs = random.choice(np.flatnonzero(part == np.bincount(part).argmax()), (PAIRS, 2), False)
        races, mistakes = zip(
            *(race(edges, usual, *pair, count, random) for pair in pairs.tolist()), strict=True
        )
        mean = {side: geometric_mean([r[side] for r in races]) for side in races[0]}
        gain = {side: ratio(mean["scipy"] / seconds) for side, seconds in mean.items()}
        row(
            name,
            *(duration(mean[side]) for side in ("scipy", "solver", "pruner")),
            f"{gain['pruner']} ({ratio(min(r['scipy'] / r['pruner'] for r in races))})",
            ratio(mean["networkx"] / mean["pruner"]),
            gain["batch"],
            f"{gain['exploit']}, {gain['published']}",
            f"{np.mean(mistakes):.1%}",
        )
