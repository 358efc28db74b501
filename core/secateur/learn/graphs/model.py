"""ClusterNet (Wilder, Ewing, Dilkina and Tambe, 2019), and its one-call forms."""

import copy
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from ...arrays import whole_number
from ...messages import choices
from ..engine.autograd import uncompiled
from ..engine.tensors import like
from ..method import positive_or_none
from ..training.loop import History
from .facilities import FacilityLocation
from .features import Summary, read_features
from .gcn import GCN, propagation, symmetric
from .graph import read_graph, with_nodes_of
from .kmeans import Clusters, SoftKMeans
from .objectives import MaxCut, Modularity, Objective
from .operators import SparseOperator
from .randomness import device_of, seeded

OBJECTIVES: dict[str, type[Objective]] = {
    "modularity": Modularity,
    "max-cut": MaxCut,
    "facility-location": FacilityLocation,
}
STEPS = 200
MAX_K = 1000
#: The most nodes x clusters. Training holds about ten such tables.
MAX_SHARES = 100_000_000
#: When deciding: fresh starts of k-means, and how often embeddings are spread two edges further.
STARTS, SMOOTHINGS = 4, 2
#: Passes over the graphs after which k-means starts afresh, to leave a poor local optimum.
RESTARTS = (15, 50)


@dataclass
class Example:
    """One graph, ready for the network."""

    spread: SparseOperator
    features: torch.Tensor
    objective: Objective
    #: The nodes that place the centres, if not all. Look-alikes without edges would take one.
    voters: torch.Tensor | None
    #: Where k-means last ended on this graph.
    centres: torch.Tensor | None = None

    def voting(self, embedding: torch.Tensor) -> torch.Tensor:
        """Return the rows of the voters."""
        return embedding if self.voters is None else embedding.index_select(0, self.voters)

    def centred(self, embedding: torch.Tensor) -> torch.Tensor:
        """Uncentred, the embeddings of a young network all point one way and the centres merge."""
        return embedding - self.voting(embedding).mean(dim=0)


class ClusterNet(torch.nn.Module):
    """A GCN embeds the nodes, soft k-means groups them, and both learn from the objective.

    Args:
        k: The number of clusters, or of facilities.
        objective: "modularity", "max-cut", "facility-location" or a subclass of `Objective`.
        weight: The edge attribute that holds weights. None counts every edge as 1.
        sharpness: That of `SoftKMeans`.
        noise: The length of the noise on a node's features while training, relative to theirs.
            None leaves it to the objective.
        seed: Fixes the initial weights and every later draw.
    """

    def __init__(
        self,
        k: int,
        objective: str | type[Objective] = "modularity",
        *,
        weight: str | None = "weight",
        sharpness: float = 10.0,
        noise: float | None = None,
        seed: int | None = 0,
    ) -> None:
        super().__init__()
        if isinstance(objective, str):
            if objective not in OBJECTIVES:
                raise ValueError(f"no objective {objective!r}: {choices(objective, OBJECTIVES)}")
            objective = OBJECTIVES[objective]
        if not (isinstance(objective, type) and issubclass(objective, Objective)):
            raise ValueError(
                f"objective must be a name or a subclass of Objective, not {objective!r}"
            )
        self.k = whole_number("k", k, 1)
        if k > MAX_K:
            raise ValueError(f"k is {k:,}; the limit is {MAX_K:,}")
        self.objective, self.weight, self.seed = objective, weight, seed
        self._lr = objective.lr
        self.sharpness = SoftKMeans(k, sharpness).sharpness
        width = min(max(32, 2 * self.k), 128)
        self.summary = Summary(width)
        with seeded(seed, torch.device("cpu")):
            self.gcn = GCN(width, width, width // 2, objective.noise if noise is None else noise)

    def fit(
        self,
        graphs: Any,
        features: Any = None,
        targets: Any = None,
        *,
        steps: int = STEPS,
        lr: float | None = None,
    ) -> History:
        """Train in place, and return the loss of each step.

        Args:
            graphs: A graph, or a list of them.
            features: One row per node, in the order of `graph.nodes`; or a list of such tables.
            targets: Graphs on the same nodes on which decisions are scored, such as the whole
                graphs of which `graphs` are the observed part. By default, `graphs` themselves.
            steps, lr: Steps of Adam, each on one graph, and its rate. None leaves that to the
                objective.
        """
        steps = whole_number("steps", steps, 0)
        positive_or_none("lr", lr)
        if not isinstance(graphs, list | tuple):
            graphs, features, targets = [graphs], [features], [targets]
        if not graphs:
            raise ValueError("graphs is empty")
        features = _one_each("features", features, len(graphs))
        targets = _one_each("targets", targets, len(graphs))
        with seeded(self.seed, self.gcn.first.device) as random:
            return self._train(self._prepare(graphs, features, targets, random), steps, lr, random)

    def solve(
        self, graph: Any, features: Any = None, *, fine_tune: int = 0, lr: float | None = None
    ) -> Any:
        """Decide for a graph, after `fine_tune` steps on it. The model itself does not change."""
        fine_tune = whole_number("fine_tune", fine_tune)
        positive_or_none("lr", lr)
        if not fine_tune and not self.summary.learned:
            raise ValueError("the model is untrained: call fit first, or give fine_tune= steps")
        with seeded(self.seed, self.gcn.first.device) as random, torch.inference_mode(False):
            model = copy.deepcopy(self)
            [example] = model._prepare([graph], [features], [None], random)
            model._train([example], fine_tune, lr, random)
            return example.objective.decide(model._best_clusters(example), random)

    def prepare(self, graph: Any, features: Any = None, target: Any = None) -> Example:
        """Read a graph once, for a training loop of your own."""
        return self._prepare([graph], [features], [target], np.random.default_rng(self.seed))[0]

    @uncompiled
    def forward(self, example: Example) -> Clusters:
        """Cluster a prepared graph. `example.objective.loss` scores the result."""
        points = example.centred(self.gcn(example.spread, example.features))
        clusters = self._cluster(points, example.centres, example.voters)
        example.centres = clusters.centres.detach().clone()
        return clusters

    def _cluster(
        self,
        points: torch.Tensor,
        start: torch.Tensor | None,
        voters: torch.Tensor | None,
        iterations: int = 2,
    ) -> Clusters:
        layer = SoftKMeans(min(self.k, len(points)), self.sharpness, iterations)
        return layer(points, start, voters)

    @torch.no_grad()
    def _best_clusters(self, example: Example) -> Clusters:
        """Try several starts and smoothings, and keep the clusters with the lowest loss."""
        embedding = self.eval().gcn(example.spread, example.features)
        cluster = partial(self._cluster, voters=example.voters, iterations=10)
        best = cluster(example.centred(embedding), example.centres)
        lowest = example.objective.loss(best)
        for _ in range(SMOOTHINGS + 1):
            points = example.centred(embedding)
            voting = example.voting(points)
            fresh = [voting[torch.randperm(len(voting))[: self.k]] for _ in range(STARTS)]
            for start in [best.centres, *fresh]:
                clusters = cluster(points, start)
                if (loss := example.objective.loss(clusters)) < lowest:
                    best, lowest = clusters, loss
            embedding = example.spread @ (example.spread @ embedding)
        return best

    def _prepare(
        self, graphs: Any, features: Any, targets: Any, random: np.random.Generator
    ) -> list[Example]:
        graphs = [read_graph(graph, self.weight) for graph in graphs]
        objectives = []
        for graph, target in zip(graphs, targets, strict=True):
            if len(graph) * self.k > MAX_SHARES:
                raise ValueError(
                    f"{len(graph):,} nodes times k={self.k} is above the limit of {MAX_SHARES:,}"
                )
            if target is not None:
                graph = with_nodes_of(graph, read_graph(target, self.weight))
            objectives.append(self.objective(graph))
        tables = list(map(read_features, features, graphs))
        if not self.summary.learned:
            self.summary.learn(tables, random)
        examples, kind = [], self.gcn.first
        for graph, table, objective in zip(graphs, tables, objectives, strict=True):
            links = symmetric(self.objective.affinity(graph))
            inputs = like(self.summary(table, links, random), kind)
            linked = torch.tensor(np.flatnonzero(np.diff(links.indptr)), device=kind.device)
            voters = linked if self.k <= len(linked) < len(graph) else None
            examples.append(Example(propagation(links, kind), inputs, objective, voters))
        return examples

    def _train(
        self, examples: list[Example], steps: int, lr: float | None, random: np.random.Generator
    ) -> History:
        history, was_training = History(), self.training
        optimizer = torch.optim.Adam(
            self.parameters(), lr or self._lr, weight_decay=self.objective.weight_decay, fused=True
        )
        waiting: list[int] = []
        with torch.enable_grad():
            for step in range(steps):
                waiting = waiting or random.permutation(len(examples)).tolist()
                example = examples[waiting.pop()]
                if step // len(examples) in RESTARTS:
                    example.centres = self._best_clusters(example).centres
                loss = example.objective.loss(self.train()(example))
                if not loss.isfinite():
                    raise ValueError(f"the objective's loss is {loss.item()} at step {step}")
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                history.append(loss.item())
        self.train(was_training)
        return history


def _one_each(name: str, values: Any, count: int) -> Any:
    if values is None:
        return [None] * count
    is_list = isinstance(values, list | tuple) or getattr(values, "ndim", 0) == 3
    if not is_list or len(values) != count:
        raise ValueError(f"{name} must be a list with one entry for each of the {count} graphs")
    return values


def detect_communities(
    graph: Any,
    features: Any = None,
    k: int = 5,
    *,
    weight: str | None = "weight",
    steps: int = STEPS,
    seed: int | None = 0,
) -> dict[Hashable, int]:
    """Split a graph into at most k communities of high modularity; return {node: community}.

    `features` has one row per node, in the order of `graph.nodes`. Weights are strengths.
    """
    return train_and_solve(
        ClusterNet(k, Modularity, weight=weight, seed=seed), graph, features, steps
    )


def locate_facilities(
    graph: Any,
    features: Any = None,
    k: int = 5,
    *,
    weight: str | None = "weight",
    steps: int = STEPS,
    seed: int | None = 0,
) -> list[Hashable]:
    """Choose k nodes so that the largest distance from them to any node is small.

    `features` has one row per node, in the order of `graph.nodes`. Weights are lengths.
    """
    model = ClusterNet(k, FacilityLocation, weight=weight, seed=seed)
    return train_and_solve(model, graph, features, steps)


def train_and_solve(model: ClusterNet, graph: Any, features: Any, steps: int) -> Any:
    """Run a new model on one graph, on the device that holds the features."""
    steps = whole_number("steps", steps, 1)
    return model.to(device_of(features)).solve(graph, features, fine_tune=steps)
