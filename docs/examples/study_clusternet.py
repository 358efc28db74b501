"""ClusterNet against every baseline: decide from 40% of a graph's edges, and score on all."""

from collections import defaultdict
from functools import partial

import networkx as nx
import numpy as np
import study

from secateur import learn
from secateur.learn import graphs
from secateur.learn.graphs import baselines

K = 5
SPLITS = "published", "fresh"
#: For each task: its objective, what that measures, the digits to print, and Cora's folder.
TASKS = {
    "communities": (graphs.Modularity, "Modularity", 3, "cora"),
    "facilities": (graphs.FacilityLocation, "Largest distance", 1, "cora_connected"),
}
TRAINING_PARTS, TEST_PARTS = range(4), range(4, 12)


def read(path):
    """Read an edge list, without its self-loops and repeats."""
    edges = np.loadtxt(path, dtype=int).tolist()
    return nx.Graph((tail, head) for tail, head in edges if tail != head)


def observe(stem, whole, split, seed):
    """Return the observed 40% of a graph. A fresh split divides the undirected edges."""
    seen = nx.create_empty_copy(whole)
    if split == "published":
        seen.add_edges_from(read(f"{stem}_train_0.40.cites").subgraph(whole).edges)
    else:
        edges = np.random.default_rng(seed).permutation(np.array(whole.edges))
        seen.add_edges_from(edges[: len(edges) * 2 // 5].tolist())
    return seen


def load(data, name, split, seed):
    """Return the whole graph, its observed part, and features that know no hidden edge."""
    stem = data / "graphs" / name / name
    arrays = np.load(f"{stem}.npz")
    whole = nx.empty_graph(arrays["node_ids"].tolist())
    whole.add_edges_from(read(f"{stem}.cites").edges)
    embeddings = arrays.get("features_train") if split == "published" else None
    return whole, observe(stem, whole, split, seed), arrays.get("features", embeddings)


def load_part(data, number, split):
    """Return the largest component of a part of PubMed, and its observed part."""
    stem = data / "graphs" / "pubmed_parts" / f"pubmed_{number}"
    whole = read(f"{stem}.cites")
    whole.remove_nodes_from(whole.nodes - max(nx.connected_components(whole), key=len))
    return whole, observe(stem, whole, split, number)


def answers(objective, seen, features, seed, budget):
    """Yield the answer of each method that learns from this graph alone."""
    if objective is graphs.Modularity:
        clusternet = learn.detect_communities
        classical = {
            "CNM": baselines.cnm,
            "Newman": partial(baselines.newman, seed=seed),
            "Spectral": partial(baselines.spectral, seed=seed),
            "Louvain": partial(baselines.louvain, seed=seed),
        }
    else:
        clusternet = learn.locate_facilities
        classical = {
            "Greedy": baselines.greedy,
            "Gonzalez": partial(baselines.gonzalez, seed=seed),
            "Highest degrees": lambda graph, k: graph.named(
                graph.strengths.sum(axis=1).argsort(kind="stable")[-k:]
            ),
        }
    seen = graphs.read_graph(seen)
    yield "ClusterNet", clusternet(seen, features, K, seed=seed, **budget)
    yield "End-to-end GCN", baselines.end_to_end(seen, features, K, objective, seed=seed, **budget)
    predicted = baselines.predict_links(seen, features, seed=seed, **budget)
    for stage, graph in ("", seen), (", two-stage", predicted):
        for name, method in classical.items():
            yield name + stage, method(graph, K)


def on_one_graph(data, objective, name, split, seeds, budget):
    """Return each method's scores, one for each seed."""
    scores = defaultdict(list)
    for seed in seeds:
        whole, seen, features = load(data, name, split, seed)
        score = objective(whole).value
        for method, answer in answers(objective, seen, features, seed, budget):
            scores[method].append(score(answer))
    return scores


def across_graphs(data, objective, split, parts, budget):
    """Train on whole parts of PubMed. Return each method's scores, one for each new part."""
    targets, observed = zip(*(load_part(data, n, split) for n in TRAINING_PARTS), strict=True)
    models = {
        "ClusterNet": learn.ClusterNet(K, objective),
        "End-to-end GCN": baselines.EndToEnd(K, objective),
    }
    for model in models.values():
        model.fit(observed, targets=targets, **budget)
    scores = defaultdict(list)
    for number in parts:
        whole, seen = load_part(data, number, split)
        score = objective(whole).value
        for name, model in models.items():
            scores[f"{name}, transferred"].append(score(model.solve(seen)))
            tuned = model.solve(seen, fine_tune=budget.get("steps", 50))
            scores[f"{name}, transferred and fine-tuned"].append(score(tuned))
        for method, answer in answers(objective, seen, None, number, budget):
            scores[method].append(score(answer))
    return scores


def tabulate(title, columns, digits):
    rows = (
        [method, *(study.interval(scores[method], digits) for scores in columns.values())]
        for method in next(iter(columns.values()))
    )
    study.table(title, ["Method", *columns], rows)


def main():
    options = study.arguments(__doc__)
    seeds, parts, splits, budget = range(5), TEST_PARTS, SPLITS, {}
    if options.quick:
        seeds, parts, splits, budget = seeds[:2], parts[:2], ["fresh"], {"steps": 2}
    for task, (objective, measure, digits, cora) in TASKS.items():
        if options.only and task not in options.only:
            continue
        names = {"Cora": cora}
        if not options.quick:
            names |= {"Facebook": "fb_small", "Adolescent health": "moreno"}
        single = {
            f"{title}, {split}": on_one_graph(options.data, objective, name, split, seeds, budget)
            for title, name in names.items()
            for split in splits
        }
        tabulate(f"{measure} on one graph, over {len(seeds)} seeds", single, digits)
        across = {
            f"PubMed, {split}": across_graphs(options.data, objective, split, parts, budget)
            for split in splits
        }
        tabulate(f"{measure} across graphs, over {len(parts)} new parts", across, digits)
        panels = {title: single[f"{title}, fresh"] for title in names}
        study.bars(options.out / f"clusternet-{task}.png", panels, f"{measure}, fresh splits")


if __name__ == "__main__":
    main()
