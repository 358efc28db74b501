"""MIPaaL and its variants on patrols with fixed charges, a diverse matching and a knapsack."""

import copy
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, product

import freeways
import icon
import networkx as nx
import numpy as np
import study
import torch
from scipy import sparse
from scipy.sparse.linalg import svds
from torch import nn

import secateur as sc
from secateur import generate, learn

RATES = (0.003, 0.02, 0.1)
#: Each layer's cap on cuts, and the weight of the prediction error beside it.
LAYERS = {
    "RootLP": (0, 0),
    "MIPaaL": (None, 0),
    "MIPaaL-Warm": (None, 0),
    "MIPaaL-Hybrid": (None, 1),
}


@dataclass
class Task:
    """A problem with its examples. Each split is features, true values and known parameters."""

    problem: sc.LinearProblem
    target: str
    train: tuple
    validation: tuple
    test: tuple
    epochs: int
    #: Hidden units; 0 is a linear model.
    hidden: int = 16
    #: The rates and gammas that each layer tries.
    settings: tuple = tuple(product(RATES, [None]))
    #: A new model's bias, if it needs one to decide on anything.
    bias: float | None = None
    #: Forecasts that need no training.
    rules: dict = field(default_factory=dict)
    #: This many test instances in a row share an hour, and so count as one.
    group: int = 1

    def shrunk(self):
        """Return the task with a few examples and one epoch, for the quick form."""
        splits = {}
        for part in ("train", "validation", "test"):
            features, true, known = getattr(self, part)
            some = slice(None, None, len(true) // 4)
            splits[part] = features[some], true[some], {n: v[some] for n, v in known.items()}
        return replace(self, **splits, epochs=1, settings=self.settings[:1], group=1)

    def model(self):
        """Return a new model. It scores one item, so it serves instances of any size."""
        inputs = self.train[0].shape[-1]
        first = [nn.Linear(inputs, self.hidden), nn.ReLU()] if self.hidden else []
        last = nn.Linear(self.hidden or inputs, 1)
        if self.bias is not None:
            nn.init.constant_(last.bias, self.bias)
        return nn.Sequential(*first, last, nn.Flatten())

    def gap(self):
        """Return how far the LP overstates the training examples' optima, in percent."""
        _, true, known = self.train
        relaxed, whole = (
            learn.true_objective(problem, true, true, self.target, known=known).sum()
            for problem in (self.problem.relax(), self.problem)
        )
        return 100 * (relaxed / whole - 1)

    @torch.no_grad()
    def values(self, model, split):
        """Return the true value of the model's integer decision on each instance."""
        features, true, known = split
        predicted = model(torch.tensor(features, dtype=torch.float32))
        return learn.true_objective(self.problem, predicted, true, self.target, known=known)

    @cached_property
    def optima(self):
        return self.values(lambda _: self.test[1], self.test)

    def regrets(self, model):
        """Return the regret on each group of test instances, in percent of the mean optimum."""
        regrets = 100 * (self.optima - self.values(model, self.test)) / self.optima.mean()
        return regrets.reshape(-1, self.group).mean(1)


def patrols(region, seed, hidden, zones=6, tests=4):
    """Send patrols to a fresh draw of zones in each example."""
    return Task(
        freeways.patrols(zones),
        "delay",
        *region.examples(zones, (3, 4, tests), seed),
        epochs=4,
        hidden=hidden,
        settings=tuple(product(RATES[1:], [None, 0.1])),
        bias=1.0,
        rules={"Persistence": freeways.persistence},
        group=4 * tests,
    )


def knapsack(data):
    """Choose half hours. Every other training day trains, but for the last 100, which validate."""
    problem, (features, values), test = icon.knapsack(data, capacity=120)
    splits = ((features[days], values[days], {}) for days in (slice(0, -100, 2), slice(-100, None)))
    return Task(problem, "cost", *splits, (*test, {}), epochs=4)


def diverse_matching(size, share=0.25):
    """Match papers, with at least a share of the pairs within a field and as many across."""
    pairs, eye = size * size, sparse.eye_array(size * size)
    A = sparse.vstack([sparse.csr_array((2, pairs)), generate.matching(size).A])
    sides = [0, 0] + [1] * 2 * size
    plain = sc.LinearProblem(0, A, row_upper=sides, upper=1, integer=True, sense="max")
    # The first two rows are `share - same` and `share - (1 - same)`.
    diversity = np.repeat([share, share - 1], pairs), {"same": sparse.vstack([-eye, eye])}
    maps = {
        "cost": sc.AffineMap(np.zeros(pairs), {"cited": eye}),
        "entries": sc.AffineMap(*diversity),
    }
    parameters = [sc.Parameter(name, np.zeros(pairs)) for name in ("cited", "same")]
    return plain.with_parameters(parameters, maps, np.divmod(np.arange(2 * pairs), pairs))


def neighbourhoods(graph, size, random):
    """Yield disjoint connected sets of papers, as two sides with many citations between them."""
    graph = graph.copy()
    for start in random.permutation(len(graph)).tolist():
        if start in graph:
            tree = nx.Graph(islice(nx.bfs_edges(graph, start), 2 * size - 1))
            if len(tree) == 2 * size:
                sides = nx.community.kernighan_lin_bisection(
                    nx.complement(graph.subgraph(tree)), seed=0
                )
                yield [random.permutation(sorted(side)) for side in sides]
                graph.remove_nodes_from(tree)


def matching(data, size=20):
    """Predict the citations between two sets of papers from their words, then match them."""
    with np.load(data / "graphs" / "cora" / "cora.npz") as file:
        words, fields, graph = file["features"], file["labels"], nx.Graph(file["edges"].tolist())
    words = words * np.log(len(words) / (1 + words.sum(0)))
    words /= np.linalg.norm(words, axis=1, keepdims=True)
    topics = svds(words, 16, random_state=0)[0]
    random = np.random.default_rng(0)
    sides = random.permutation(list(neighbourhoods(graph, size, random)))
    left, right = sides[:, 0].repeat(size, axis=1), np.tile(sides[:, 1], size)
    similarity = (words @ words.T)[left, right]
    features = np.dstack([similarity, abs(topics[left] - topics[right])])
    cited = nx.to_numpy_array(graph, range(len(graph)))[left, right]
    same = (fields[left] == fields[right]).astype(float)
    parts = np.split(np.arange(len(sides)), [len(sides) // 2, 2 * len(sides) // 3])
    seen = features[parts[0]]
    features = (features - seen.mean((0, 1))) / seen.std((0, 1))
    splits = [(features[part], cited[part], {"same": same[part]}) for part in parts]
    return Task(diverse_matching(size), "cited", *splits, epochs=15)


class Trainer:
    """Trains methods alike. On its first task, each chooses its settings by validation regret."""

    def __init__(self, names):
        self.names, self.chosen, self.cuts = ("TwoStage", *names), {}, Counter()

    def train(self, task, seed):
        """Return a model for each method, and the task's rules."""
        torch.manual_seed(seed)
        new, models = task.model(), {}
        for name in self.names:
            start = models["TwoStage"] if name == "MIPaaL-Warm" else new
            settings = [self.chosen[name]] if name in self.chosen else task.settings
            if name == "TwoStage":
                settings = dict.fromkeys((rate, None) for rate, _ in settings)
            tried = {each: self._fit(name, start, task, *each, seed) for each in settings}
            worth = {each: task.values(own, task.validation).sum() for each, own in tried.items()}
            self.chosen[name] = max(worth, key=worth.get)
            models[name] = tried[self.chosen[name]]
        return models | task.rules

    def _fit(self, name, start, task, rate, gamma, seed):
        model, (features, true, known) = copy.deepcopy(start), task.train
        if name == "TwoStage":
            loss, held_out = learn.TwoStage(task.problem, task.target), task.validation[:2]
            learn.fit_two_stage(
                model, loss, features, true, lr=rate, seed=seed, validation=held_out
            )
            return model
        cap, prediction_weight = LAYERS[name]
        layer = learn.MIPLayer(task.problem, gamma, max_cuts=cap, target=task.target)
        loss = learn.DecisionLoss(layer, prediction_weight)
        settings = {"known": known, "validation": task.validation, "progress": False}
        learn.fit(model, loss, features, true, task.epochs, 4, rate, seed, **settings)
        if cap is None:
            self.cuts += layer.cut_counts
        return model


def both_intervals(gain):
    """Spell the mean of runs x test instances, with its interval over each of the two."""
    return f"{study.interval(gain.mean(1), 1)} (± {study.half_width(gain.mean(0)):.1f})"


def gains(regrets):
    """Return by how much MIPaaL's regret is below each baseline's, as runs x test instances."""
    return {
        f"MIPaaL's gain over {name}": np.subtract(regrets[name], regrets["MIPaaL"])
        for name in ("RootLP", "TwoStage")
    }


def main():
    options = study.arguments(__doc__)
    city, cora = freeways.los_angeles(options.data), matching(options.data)
    domains = {
        "patrols-linear": lambda seed: patrols(city, seed, hidden=0),
        "patrols-network": lambda seed: patrols(city, seed, hidden=16),
        "matching": lambda seed: cora,
        "knapsack": lambda seed: knapsack(options.data),
    }
    panels = {}
    for domain in options.only or domains:
        trainer, regrets = Trainer(LAYERS), {}
        for seed in range(2 if options.quick else 5):
            task = domains[domain](seed).shrunk() if options.quick else domains[domain](seed)
            for name, model in trainer.train(task, seed).items():
                regrets.setdefault(name, []).append(task.regrets(model))
        panels[domain] = {name: np.mean(own, 1) for name, own in regrets.items()}
        sizes = [len(split[0]) for split in (task.train, task.validation, task.test)]
        cuts = np.array(list(trainer.cuts.elements()))
        rows = [
            [name, study.interval(own, 1), trainer.chosen.get(name, "")]
            for name, own in panels[domain].items()
        ]
        study.table(
            f"{domain}: {sizes} examples, an LP gap of {task.gap():.1f}%, and "
            f"{cuts.mean():.1f} cuts on average, at most {cuts.max()}",
            ["Method", "Test regret, %", "Rate and gamma"],
            rows + [[name, both_intervals(gain), ""] for name, gain in gains(regrets).items()],
        )
    study.bars(options.out / "mipaal.png", panels, "test regret (%)")


if __name__ == "__main__":
    main()
