"""Baselines that use ClusterNet's GCN and features, without its k-means."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize, softplus

from ....arrays import whole_number
from ...engine.tensors import like
from ..facilities import FacilityLocation
from ..features import Summary, read_features
from ..gcn import GCN, propagation, symmetric
from ..graph import Graph, read_graph
from ..kmeans import Clusters
from ..model import STEPS, ClusterNet, train_and_solve
from ..objectives import Objective
from ..randomness import device_of, seeded

WIDTH = 32
LEARNING_RATE = 0.01
EDGE_DROPOUT = 0.2
#: Link prediction scores all pairs of nodes, this many at a time.
PAIRS_AT_ONCE = 2**22
MAX_LINK_NODES = 200_000


class EndToEnd(ClusterNet):
    """The GCN, and a linear layer that outputs the decision itself. Use it as a `ClusterNet`."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self._lr = LEARNING_RATE
        with seeded(self.seed, torch.device("cpu")):
            self.head = torch.nn.Parameter(torch.randn(self.k, self.gcn.second.shape[1]))

    def _cluster(self, points: torch.Tensor, *_: Any, **__: Any) -> Clusters:
        head = self.head[: len(points)]
        scores = points @ head.T
        return Clusters((self.sharpness * scores).softmax(dim=1), scores, head)


def end_to_end(
    graph: Any,
    features: Any = None,
    k: int = 5,
    objective: str | type[Objective] = "modularity",
    *,
    weight: str | None = "weight",
    steps: int = STEPS,
    seed: int = 0,
) -> Any:
    """Train a GCN to output the decision. Loss and rounding are the same as ClusterNet's."""
    return train_and_solve(EndToEnd(k, objective, weight=weight, seed=seed), graph, features, steps)


def predict_links(
    graph: Any,
    features: Any = None,
    *,
    per_node: int = 2,
    weight: str | None = "weight",
    steps: int = 300,
    seed: int = 0,
) -> Graph:
    """The first of two stages: return the graph with each node's likeliest missing links added.

    A GCN learns to tell edges from random pairs. New links get the median weight. Any other
    baseline, given the result, is the second stage.
    """
    graph = read_graph(graph, weight)
    per_node = whole_number("per_node", per_node, 1)
    steps = whole_number("steps", steps, 0)
    if not len(graph.tails):
        raise ValueError("graph has no edges to learn from")
    if len(graph) > MAX_LINK_NODES:
        raise ValueError(
            f"link prediction scores all pairs, so it takes {MAX_LINK_NODES:,} nodes at most; "
            f"this graph has {len(graph):,}"
        )
    points, links, pairs = _embed(graph, features, steps, seed), _links(graph), []
    for rows in torch.arange(len(graph)).split(PAIRS_AT_ONCE // len(graph)):
        scores = points[rows] @ points.T
        scores[tuple(map(torch.from_numpy, links[rows.numpy()].nonzero()))] = -torch.inf
        scores[torch.arange(len(rows)), rows] = -torch.inf
        best, partners = scores.topk(min(per_node, len(graph)))
        pairs.append(torch.stack([rows[:, None].expand_as(partners), partners])[:, best.isfinite()])
    tails, heads = np.unique(np.sort(torch.cat(pairs, dim=1).numpy(), axis=0), axis=1)
    if graph.directed:
        tails, heads = np.r_[tails, heads], np.r_[heads, tails]
    weights = np.r_[graph.weights, np.full(len(tails), np.median(graph.weights))]
    return replace(
        graph, tails=np.r_[graph.tails, tails], heads=np.r_[graph.heads, heads], weights=weights
    )


def _embed(graph: Graph, features: Any, steps: int, seed: int) -> torch.Tensor:
    """Return unit vectors, on the CPU, that are close where nodes are likely to be linked."""
    device = device_of(features)
    with seeded(seed, device) as random, torch.enable_grad():
        table, summary = read_features(features, graph), Summary(WIDTH)
        summary.learn([table], random)
        gcn = GCN(WIDTH, WIDTH, WIDTH, noise=1.0).to(device)
        inputs = like(summary(table, _links(graph), random), gcn.first)
        optimizer = torch.optim.Adam(gcn.parameters(), LEARNING_RATE)
        edges = torch.tensor(np.array([graph.tails, graph.heads]), device=device)
        for _ in range(steps):
            keep = random.random(len(graph.tails)) > EDGE_DROPOUT
            seen = Graph(graph.nodes, graph.tails[keep], graph.heads[keep], graph.weights[keep])
            points = normalize(gcn(propagation(_links(seen), inputs), inputs), dim=1)
            linked, unlinked = (
                5 * (points.index_select(0, tails) * points.index_select(0, heads)).sum(dim=1) - 2
                for tails, heads in (edges, torch.randint_like(edges, len(graph)))
            )
            optimizer.zero_grad()
            (softplus(-linked) + softplus(unlinked)).mean().backward()
            optimizer.step()
    points = gcn.eval()(propagation(_links(graph), inputs), inputs)
    return normalize(points.detach(), dim=1).cpu()


def _links(graph: Graph) -> Any:
    """Which nodes are joined, whatever the weights mean."""
    return symmetric(FacilityLocation.affinity(graph))
