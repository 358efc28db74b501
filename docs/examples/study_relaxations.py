"""Training through a relaxation: budget allocation, diverse recommendation, bipartite matching."""

import csv
import gzip
from collections import Counter, defaultdict
from itertools import product

import networkx as nx
import numpy as np
import study
import torch
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from torch import nn

import secateur as sc
from secateur import generate, learn

ITEMS, SIDE, BUDGET, HIDDEN = 100, 50, 10, 200
FOLDS, EPOCHS, RATES, TREES, LEAVES = 5, 10, (1e-3, 1e-2), 20, (3, 20)


class Selection:
    """Choose items. Each item's features predict the chance that it covers each target."""

    target = "probabilities"

    def __init__(self, features, true):
        self.features, self.true = (torch.tensor(a, dtype=torch.float32) for a in (features, true))
        self.problem = sc.Coverage(true[0], BUDGET)

    def layer(self):
        return learn.CoverageLayer(self.problem)

    def network(self, depth):
        inputs, outputs = self.features.shape[-1], self.true.shape[-1]
        if depth == 1:
            return [nn.Linear(inputs, outputs)]
        return [nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs)]

    def samples(self, rows):
        """Return some instances as a table of features and one of targets, for a forest."""
        return self.features[rows].flatten(0, 1).numpy(), self.true[rows].flatten(0, 1).numpy()

    def values(self, predicted, rows):
        """Return what the decisions made from some predictions are truly worth."""
        problem = self.problem
        chosen = sc.Solver(problem).solve_batch(**{self.target: predicted}).x
        truths = (problem.instance({self.target: true}) for true in self.true[rows].numpy())
        return np.array([problem.objective(*pair) for pair in zip(chosen, truths, strict=True)])


class Pairs(nn.Module):
    """A linear layer on each pair's joined features, without building those."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.left, self.right = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs, bias=False)

    def forward(self, features):
        pairs = self.left(features[:, :SIDE, None]) + self.right(features[:, None, SIDE:])
        return pairs.flatten(1, 2)


class Matching(Selection):
    """Choose pairs. The features of two papers predict whether a citation links them."""

    target = "cost"

    def __init__(self, features, true):
        super().__init__(features, true)
        self.problem, self.true = generate.matching(SIDE), self.true.flatten(1)

    def layer(self):
        return learn.QPLayer(self.problem, gamma=0.05)

    def network(self, depth):
        inputs = self.features.shape[-1]
        if depth == 1:
            return [Pairs(inputs, 1), nn.Flatten()]
        return [Pairs(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1), nn.Flatten()]

    def samples(self, rows):
        left, right = np.divmod(np.arange(SIDE**2), SIDE)
        words = map(sparse.csr_matrix, self.features[rows].numpy())
        pairs = sparse.vstack([sparse.hstack([own[left], own[SIDE + right]]) for own in words])
        return pairs.tocsr(), self.true[rows].flatten().numpy()


def budget(data, count, random):
    """Generate channels that reach 100 customers; features are a scrambled copy of the truth."""
    reach = random.beta(1, 6, (count, ITEMS, 1)) * random.uniform(0.2, 1.8, (count, 1, 100))
    features = true = (random.random(reach.shape) < reach) * random.uniform(0, 0.2, reach.shape)
    for _ in range(4):
        features = np.maximum(features @ random.standard_normal((100, 100)), 0)
    features = features @ random.standard_normal((100, 100))
    return Selection(features / np.sqrt(np.mean(features**2)), true)


def recommendation(data, count, random):
    """Deal out the most rated films. Ratings are features; topics are genres within a decade."""

    def read(name):
        path = data / f"recommend/ml-latest-small/{name}.csv.gz"
        with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
            return list(csv.reader(file))[1:]

    user, film, stars, _ = np.array(read("ratings"), dtype=float).T
    film = film.astype(int)
    ratings = sparse.csr_array((stars / 5, (film, user.astype(int) - 1)))
    topics = {
        int(number): {(genre, title.strip()[-5:-2]) for genre in genres.split("|")}
        for number, title, genres in read("movies")
    }
    films = random.permutation(np.argsort(-np.bincount(film), kind="stable")[: count * ITEMS])
    common = Counter(topic for film in films for topic in sorted(topics[film])).most_common(100)
    true = np.array([[topic in topics[film] for topic, _ in common] for film in films], dtype=float)
    return Selection(*(a.reshape(count, ITEMS, -1) for a in (ratings[films].toarray(), true)))


def matching(data, count, random):
    """Cut Cora into close-knit parts, and halve each so that many citations cross."""
    cora = np.load(data / "graphs/cora/cora.npz")
    graph = nx.Graph(cora["edges"].tolist())
    links = nx.to_numpy_array(graph, range(len(graph)))
    nx.set_edge_attributes(graph, -1, "weight")  # So that the lightest cut has the most edges.
    free, parts = np.ones(len(graph), dtype=bool), []
    for _ in range(min(count, len(graph) // ITEMS)):
        part, pull, degree = [], 1e-6 * random.random(len(graph)), links @ free + 1
        while len(part) < ITEMS:
            part.append(int(np.argmax(free * pull / degree)))
            free[part[-1]] = False
            pull += links[part[-1]]
        halves = nx.community.kernighan_lin_bisection(graph.subgraph(part).copy(), seed=0)
        parts.append(np.concatenate([random.permutation(sorted(half)) for half in halves]))
    true = np.array([links[np.ix_(part[:SIDE], part[SIDE:])] for part in parts])
    return Matching(cora["features"][np.array(parts)], true)


class Probability(nn.Module):
    """A sigmoid that starts at the base rate."""

    def __init__(self, rate):
        super().__init__()
        self.shift = torch.logit(rate)

    def forward(self, score):
        return torch.sigmoid(score + self.shift)


def networks(task, depth, losses, train, held_out, epochs):
    """Yield a trained predictor for each loss and rate. All start from the same weights."""
    features, true = task.features[train], task.true[train]
    for loss, rate in product(losses, RATES):
        torch.manual_seed(0)
        model = nn.Sequential(*task.network(depth), Probability(true.mean()))
        validation = task.features[held_out], task.true[held_out]
        learn.fit(model, loss, features, true, epochs, 2, rate, validation=validation)
        yield lambda rows, model=model: model(task.features[rows]).detach().numpy()


def forests(task, train, trees):
    """Yield a trained predictor for each size of leaf."""
    for leaf in LEAVES:
        forest = RandomForestRegressor(
            trees, min_samples_leaf=leaf, max_features="sqrt", random_state=0
        ).fit(*task.samples(train))
        yield lambda rows, forest=forest: forest.predict(task.samples(rows)[0]).reshape(
            task.true[rows].shape
        )


def cross_validate(task, quick, random):
    """Return each method's value on each instance, from the fold in which that is tested."""
    order, values = random.permutation(len(task.true)), defaultdict(list)
    epochs, trees = (1, 2) if quick else (EPOCHS, TREES)
    for test in np.array_split(order, FOLDS)[: 1 if quick else FOLDS]:
        rest = random.permutation(np.setdiff1d(order, test))
        held_out, train = np.split(rest, [len(rest) // 5])
        losses = {
            "Decision": [task.layer()],
            "2Stage": [learn.TwoStage(task.problem, task.target), nn.BCELoss()],
        }
        methods = {
            f"NN{depth}-{name}": networks(task, depth, losses[name], train, held_out, epochs)
            for name, depth in product(losses, (1, 2))
        } | {"RF-2Stage": forests(task, train, trees)}
        for name, candidates in methods.items():
            best = max(candidates, key=lambda own: task.values(own(held_out), held_out).mean())
            values[name].extend(task.values(best(test), test))
        guesses = (random.random(task.true[test].shape) for _ in range(10))
        values["Random"].extend(np.mean([task.values(guess, test) for guess in guesses], axis=0))
        values["True values"].extend(task.values(task.true[test].numpy(), test))
    return values


def main():
    options = study.arguments(__doc__)
    results = {}
    for part in (budget, recommendation, matching):
        if not options.only or part.__name__ in options.only:
            random = np.random.default_rng(0)
            task = part(options.data, 10 if options.quick else 50, random)
            results[part.__name__] = cross_validate(task, options.quick, random)
    tasks = list(results.values())
    rows = [[name, *(study.interval(task[name]) for task in tasks)] for name in tasks[0]]
    study.table("Objective on test instances", ["Method", *results], rows)
    rows = [
        [f"{ours} less {rival}", *(study.interval(np.subtract(t[ours], t[rival])) for t in tasks)]
        for net in ("NN1", "NN2")
        for ours, rival in product([f"{net}-Decision"], [f"{net}-2Stage", "RF-2Stage"])
    ]
    study.table("Differences on the same instances", ["Difference", *results], rows)
    study.bars(options.out / "relaxations.png", results, "objective (higher is better)")


if __name__ == "__main__":
    main()
