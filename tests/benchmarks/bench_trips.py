"""Many trips under each hour's travel times, against SciPy with one tree for each origin."""

import importlib.util

import numpy as np
from bench_routes import adjacency
from report import duration, ratio, row, table, timed, wanted
from scipy.sparse import csgraph

import secateur as sc
from secateur import generate
from support import DATA

#: routingkit-cch takes whole numbers, so it gets times in this share of their unit.
TICK = 1e-3


def city(quick):
    """Return a name, the edges, the nodes' latitudes and longitudes, and each hour's times."""
    folder = DATA / "roads/manhattan_hourly"
    if quick or not folder.is_dir():
        print("" if quick else f"\nSkipped: the real roads, as {folder} is absent.")
        grid = generate.grid(20, 20, two_way=True)
        noise = np.random.default_rng(0).uniform(0.5, 2, (3, grid.size))
        points = np.column_stack(np.divmod(np.arange(400), 20)) / 100
        return "A grid", np.array(grid.edges), points, grid.parameter("cost").default * noise
    edges, points, week, saturday = (
        np.loadtxt(folder / f"{name}.csv.gz", delimiter=",")[:, 1:]
        for name in ("edges", "points", "week", "sat")
    )
    return "Manhattan", edges.astype(int) - 1, points, np.r_[week.T, saturday.T].copy()


# Each side gets the edges, the points, and each hour's times, sources and targets. It finds every
# trip's length and route, in whatever form is its own, and returns the lengths.


def with_scipy(edges, points, hours):
    """The trees hold the routes, and tracing them is not charged."""
    matrix, order = adjacency(edges)
    for times, sources, targets in hours:
        matrix.data = times[order]
        origins, which = np.unique(sources, return_inverse=True)
        yield csgraph.dijkstra(matrix, indices=origins, return_predecessors=True)[0][which, targets]


def with_secateur(edges, points, hours):
    solver = sc.Pruner(sc.ShortestPath(edges.tolist(), hours[0][0], 0, 1))
    for times, sources, targets in hours:
        yield solver.solve_batch(cost=times, source=sources, target=targets).objective


def with_igraph(edges, points, hours):
    import igraph

    graph = igraph.Graph(edges=edges.tolist(), directed=True)
    for times, sources, targets in hours:
        weights, lengths = times.tolist(), np.empty(len(sources))
        for origin in np.unique(sources).tolist():
            these = sources == origin
            routes = graph.get_shortest_paths(
                origin, targets[these].tolist(), weights, output="epath"
            )
            lengths[these] = [sum(map(weights.__getitem__, route)) for route in routes]
        yield lengths


def _metrics(edges, points, hours):
    import routingkit_cch as kit

    tails, heads = edges.T.tolist()
    order = kit.compute_order_inertial(len(points), tails, heads, *points.T.tolist())
    hierarchy = kit.CCH(order, tails, heads, False)
    for times, sources, targets in hours:
        ticks = np.rint(times / TICK).astype(int).tolist()
        yield kit, kit.CCHMetric(hierarchy, ticks), sources.tolist(), targets.tolist()


def with_routingkit(edges, points, hours):
    for kit, metric, sources, targets in _metrics(edges, points, hours):
        query, lengths = kit.CCHQuery(metric), []
        for pair in zip(sources, targets, strict=True):
            result = query.run(*pair)
            lengths.append((result.distance, result.arc_path)[0])
            del result  # The query cannot run again while its result lives.
        yield TICK * np.array(lengths)


def routingkit_lengths(edges, points, hours):
    """Its quickest way to the lengths alone: one sweep for all the targets of an origin."""
    for kit, metric, sources, targets in _metrics(edges, points, hours):
        origins, ends = dict.fromkeys(sources), list(dict.fromkeys(targets))
        if len(origins) * len(ends) == len(sources):
            query = kit.CCHOneToMany(metric, ends)
            yield TICK * np.ravel(list(map(query.distances_from, origins)))
        else:
            query = kit.CCHQuery(metric)
            yield TICK * np.array(
                [query.run(*p).distance for p in zip(sources, targets, strict=True)]
            )


PEERS = {
    "igraph": ("igraph", with_igraph, 0),
    "routingkit-cch": ("routingkit_cch", with_routingkit, 200 * TICK),
    "routingkit-cch, no routes": ("routingkit_cch", routingkit_lengths, 200 * TICK),
}


def trips(random, nodes):
    return random.integers(nodes, size=(2, 200))


def matrix(random, nodes):
    sources, targets = random.choice(nodes, (2, 30), replace=False)
    return sources.repeat(30), np.tile(targets, 30)


def run(options):
    name, edges, points, times = city(options.quick)
    table(
        f"Trips: {name}, {len(times)} hours with new times and new trips; time for each, set-up "
        "included, and speed against SciPy",
        *("Each hour", "SciPy", "Secateur", *PEERS),
    )
    for title, draw in (("200 different trips", trips), ("A 30 x 30 matrix", matrix)):
        if not wanted(options, draw.__name__):
            continue
        random = np.random.default_rng(2027)
        hours = [(hour, *draw(random, len(points))) for hour in times]
        seconds, truth = timed(list, with_scipy(edges, points, hours))
        cells = [duration(seconds / len(hours))]
        for library, side, rounding in (("secateur", with_secateur, 0), *PEERS.values()):
            if importlib.util.find_spec(library) is None:
                cells.append("not installed")
                continue
            list(side(edges, points, hours[:3]))  # Loads the library, or the compiled kernels.
            own, lengths = timed(list, side(edges, points, hours))
            np.testing.assert_allclose(lengths, truth, rtol=1e-12, atol=rounding)
            cells.append(f"{duration(own / len(hours))} ({ratio(seconds / own)})")
        row(title, *cells)
