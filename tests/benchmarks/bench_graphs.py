"""ClusterNet against its published recipe, and its memory on a large graph."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import networkx as nx
import numpy as np
from report import duration, have, ratio, row, table, timed, wanted

from support import DATA

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
K = 5


def published_recipe(graph, features, seed, steps):
    """Dense features and modularity matrix, 50 units, dropout, and the best of every 100th step."""
    import torch
    from torch.nn.functional import dropout, normalize

    torch.manual_seed(seed)
    adjacency = torch.tensor(nx.to_numpy_array(graph), dtype=torch.float32)
    degrees, features = adjacency.sum(dim=1), torch.tensor(features)
    modularity = (adjacency - degrees.outer(degrees) / degrees.sum()) / degrees.sum()
    spread = normalize(adjacency + torch.eye(len(graph)), p=1).to_sparse()
    features = normalize(features, p=1)
    layers = torch.nn.ModuleList([torch.nn.Linear(features.shape[1], 50), torch.nn.Linear(50, 50)])
    for values in layers.parameters():
        # As in pygcn, by the number of outputs. From torch's smaller start the weights decay to 0.
        torch.nn.init.uniform_(values, -(50**-0.5), 50**-0.5)
    optimizer = torch.optim.Adam(layers.parameters(), lr=0.01, weight_decay=5e-4)
    start, best = torch.rand(K, 50), (-1, None)

    def update(points, centres):
        shares = (50 * points @ centres.T).softmax(dim=1)
        return shares.T @ points / shares.sum(dim=0)[:, None]

    for step in range(steps):
        points = normalize(spread @ layers[1](dropout((spread @ layers[0](features)).relu(), 0.2)))
        centres = start
        for _ in range(1 if step <= 500 else 5):
            centres = update(points.detach(), centres)
        shares = (50 * points @ update(points, centres).T).softmax(dim=1)
        optimizer.zero_grad()
        (-(shares * (modularity @ shares)).sum()).backward()
        optimizer.step()
        if step % 100 == 0:
            hard = torch.eye(K)[shares.argmax(dim=1)]
            value = (hard * (modularity @ hard)).sum().item()
            best = max(best, (value, shares.argmax(dim=1).tolist()))
    return dict(zip(graph, best[1], strict=True))


def against_the_recipe(seeds, quick):
    sys.path.append(str(EXAMPLES))
    from study_clusternet import load

    from secateur.learn import graphs

    whole, seen, features = load(DATA, "cora", "published", 0)
    published_recipe(seen, features, 0, 1)  # Both sides warm up.
    graphs.detect_communities(seen, features, K, steps=1)
    slow, theirs = timed(published_recipe, seen, features, 0, 2 if quick else 1001)
    ours = [timed(graphs.detect_communities, seen, features, K, seed=seed) for seed in seeds]
    fast, score = np.mean([seconds for seconds, _ in ours]), graphs.Modularity(whole).value
    table(
        "Cora, 40% of edges observed (published split)", "Method", "time", "speed-up", "modularity"
    )
    row("published recipe, 1 seed", duration(slow), "", f"{score(theirs):.3f}")
    mean = np.mean([score(partition) for _, partition in ours])
    row(f"Secateur, mean of {len(seeds)}", duration(fast), ratio(slow / fast), f"{mean:.3f}")


def peak_megabytes(function, nodes):
    """Run in a new process, on a networkx graph with ten planted groups and 10 edges a node."""
    from secateur import learn

    random, graph = np.random.default_rng(0), nx.empty_graph(nodes)
    while missing := 10 * nodes - graph.number_of_edges():
        tails, heads = random.integers(nodes, size=(2, missing))
        heads = np.where(random.random(missing) < 0.8, heads // 10 * 10 + tails % 10, heads)
        graph.add_edges_from(np.c_[tails, heads][tails != heads].tolist())
    seconds, answer = timed(getattr(learn, function), graph, k=10)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    objective = (
        learn.graphs.Modularity if isinstance(answer, dict) else learn.graphs.FacilityLocation
    )
    return duration(seconds), f"{peak:.0f} MB", f"{objective(graph).value(answer):.3g}"


def memory(nodes):
    title = f"{nodes:,} nodes and {10 * nodes:,} edges, k = 10, Python and networkx included"
    table(title, "Call", "time", "peak memory", "objective")
    for function in ("detect_communities", "locate_facilities"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            row(function, *pool.submit(peak_megabytes, function, nodes).result())


def run(options):
    if not have("torch", "matplotlib"):
        return
    if wanted(options, "memory"):
        memory(200 if options.quick else 100_000)
    if not DATA.is_dir():
        print(f"\nSkipped: needs the public data sets at {DATA}.")
        return
    if wanted(options, "recipe"):
        against_the_recipe(range(1 if options.quick else 5), options.quick)
