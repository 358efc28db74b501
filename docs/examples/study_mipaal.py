"""MIPaaL and its variants on a portfolio, a diverse matching and an energy knapsack."""

import copy
from collections import Counter
from dataclasses import dataclass
from itertools import islice

import icon
import market
import networkx as nx
import numpy as np
import study
import torch
from scipy import sparse
from scipy.sparse.linalg import svds

import secateur as sc
from secateur import generate, learn

RATES = (0.003, 0.02, 0.1)
#: Each layer's cap on cuts, and the weight of the prediction error beside it.
LAYERS = {
    "RootLP": (0, 0),
    "MIPaaL": (None, 0),
    "MIPaaL-Warm": (None, 0),
    "MIPaaL-Hybrid": (None, 1),
    "MIPaaL-1000": (1000, 0),
    "MIPaaL-100": (100, 0),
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
    #: This many test instances in a row share a month, and so count as one.
    group: int = 1

    def shrunk(self):
        """Return the task with a few examples and one epoch, for the quick form."""
        splits = [
            (features[:2], true[:2], {name: value[:2] for name, value in known.items()})
            for features, true, known in (self.train, self.validation, self.test)
        ]
        return Task(self.problem, self.target, *splits, epochs=1)

    @torch.no_grad()
    def score(self, model):
        """Return the true value of the model's integer decision on each test instance."""
        features, true, known = self.test
        predicted = model(torch.tensor(features, dtype=torch.float32))
        values = learn.true_objective(self.problem, predicted, true, self.target, known=known)
        return values.reshape(-1, self.group).mean(1)


def portfolio(assets, seed, count=30, tests=3):
    """Rebalance a fresh draw of assets in each example."""
    splits = assets.examples(count, (4, 2, tests), seed)
    return Task(market.rebalancing(count), "returns", *splits, epochs=2, group=tests)


def knapsack(data):
    """Choose half hours. The last 100 training days are for validation."""
    problem, (features, values), test = icon.knapsack(data, capacity=120)
    train, validation = (features[:-100], values[:-100], {}), (features[-100:], values[-100:], {})
    return Task(problem, "cost", train, validation, (*test, {}), epochs=4)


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
    """Trains methods alike. On its first task, each chooses its rate by validation regret."""

    def __init__(self, names, quick):
        self.rates = dict.fromkeys(("TwoStage", *names), RATES[:1] if quick else RATES)
        self.cuts = Counter()

    def train(self, task, seed):
        """Return a network for each method. It scores one item, so serves instances of any size."""
        torch.manual_seed(seed)
        hidden = torch.nn.Linear(task.train[0].shape[-1], 16), torch.nn.ReLU()
        models = {
            "Untrained": torch.nn.Sequential(*hidden, torch.nn.Linear(16, 1), torch.nn.Flatten())
        }
        for name, rates in self.rates.items():
            cap = LAYERS[name][0] if name in LAYERS else None
            if cap and cap > max(self.cuts):  # A cap that is never reached changes nothing.
                models[name], self.rates[name] = models["MIPaaL"], self.rates["MIPaaL"]
                continue
            start = models["TwoStage" if name == "MIPaaL-Warm" else "Untrained"]
            _, rate, models[name] = min(self._fit(name, start, task, rate, seed) for rate in rates)
            self.rates[name] = [rate]
        return models

    def _fit(self, name, start, task, rate, seed):
        if name == "TwoStage":
            loss = learn.TwoStage(task.problem, task.target)
        else:
            cap, prediction_weight = LAYERS[name]
            layer = learn.MIPLayer(task.problem, max_cuts=cap, target=task.target)
            loss = learn.DecisionLoss(layer, prediction_weight)
        model, (features, true, known) = copy.deepcopy(start), task.train
        settings = {"known": known, "validation": task.validation, "progress": False}
        history = learn.fit(model, loss, features, true, task.epochs, 4, rate, seed, **settings)
        if name == "MIPaaL":
            self.cuts += layer.cut_counts
        return min(history.validation), rate, model


def both_intervals(gain):
    """Spell the mean of runs x test instances, with its interval over each of the two."""
    return f"{study.interval(gain.mean(1))} (± {study.half_width(gain.mean(0)):.2f})"


def main():
    options = study.arguments(__doc__)
    sp500, cora = market.sp500(options.data), matching(options.data)
    domains = {
        "portfolio": lambda seed: portfolio(sp500, seed),
        "matching": lambda seed: cora,
        "knapsack": lambda seed: knapsack(options.data),
    }
    panels = {}
    for domain in options.only or domains:
        trainer, scores = Trainer(LAYERS, options.quick), {}
        for seed in range(2 if options.quick else 5):
            task = domains[domain](seed).shrunk() if options.quick else domains[domain](seed)
            for name, model in trainer.train(task, seed).items():
                scores.setdefault(name, []).append(task.score(model))
        sizes = [len(split[0]) for split in (task.train, task.validation, task.test)]
        cuts = np.array(list(trainer.cuts.elements()))
        gains = {name: np.subtract(own, scores["TwoStage"]) for name, own in scores.items()}
        study.table(
            f"{domain}: {sizes} examples. In training {np.mean(cuts > 0):.0%} get cuts: "
            f"{cuts.mean():.1f} on average, at most {cuts.max()}",
            ["Method", "Value", "Gain over TwoStage", "Rate"],
            [
                [
                    name,
                    study.interval(np.mean(own, 1)),
                    both_intervals(gains[name]),
                    *trainer.rates.get(name, [""]),
                ]
                for name, own in scores.items()
            ],
        )
        panels[domain] = {name: gains[name].mean(1) for name in LAYERS}
    study.bars(options.out / "mipaal.png", panels, "gain over TwoStage")


if __name__ == "__main__":
    main()
