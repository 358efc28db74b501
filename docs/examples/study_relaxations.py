"""Training through a relaxation: budget allocation, diverse recommendation, bipartite matching."""

import csv
import gzip
from collections import Counter, defaultdict
from itertools import islice, product

import networkx as nx
import numpy as np
import study
import torch
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold, ShuffleSplit, train_test_split
from torch import nn

import secateur as sc
from secateur import generate, learn

ITEMS, TARGETS, SIDE, HIDDEN = 100, 500, 50, 200
BUDGET, RATES, LEAVES = 10, (1e-3, 1e-2), (5, 20)


class Selection:
    """Choose items. Each item's features predict the chance that it covers each target."""

    target, layer, gammas = "probabilities", learn.CoverageLayer, (None, 2.0)

    def __init__(self, features, true):
        self.features, self.true = (torch.tensor(a, dtype=torch.float32) for a in (features, true))

    def problem(self):
        return sc.Coverage(self.true[0], BUDGET)

    def network(self, hidden):
        return network(nn.Linear, self.features.shape[-1], hidden, TARGETS, self.true.mean())

    def table(self, rows):
        """Return some instances as a table of features and one of targets, for a forest."""
        return self.features[rows].flatten(0, 1), self.true[rows].flatten(0, 1)


class Matching(Selection):
    """Choose pairs. The features of two papers predict whether a citation links them."""

    target, layer, gammas = "cost", learn.QPLayer, (0.05, 0.5)

    def problem(self):
        return generate.matching(SIDE)

    def network(self, hidden):
        model = network(Pairs, 2 * self.features.shape[-1], hidden, 1, self.true.mean())
        return model.append(nn.Flatten())

    def table(self, rows):
        left, right = np.divmod(np.arange(SIDE**2), SIDE)
        words = map(sparse.csr_matrix, self.features[rows].numpy())
        pairs = sparse.vstack([sparse.hstack([own[left], own[SIDE + right]]) for own in words])
        return pairs.tocsr(), self.true[rows].flatten()


class Pairs(nn.Linear):
    """A linear layer on each pair's joined features, without building those."""

    def forward(self, features):
        left, right = self.weight.T.chunk(2)
        return features[:, :SIDE, None] @ left + (features[:, None, SIDE:] @ right + self.bias)


def network(first, inputs, hidden, outputs, base_rate):
    """Return a network whose probabilities start near the base rate."""
    torch.manual_seed(0)
    layers = [first(inputs, hidden or outputs)]
    if hidden:
        layers += [nn.ReLU(), nn.Linear(hidden, outputs)]
    nn.init.constant_(layers[-1].bias, base_rate.logit())
    return nn.Sequential(*layers, nn.Sigmoid())


def budget(data, count, random):
    """Generate channels that reach customers; features are a scrambled copy of the truth."""
    reach = random.lognormal(-3.7, 1, (count, ITEMS, 1))
    reach = reach * random.uniform(0.2, 1.8, (count, 1, TARGETS))
    true = (random.random(reach.shape) < reach) * random.uniform(0, 0.2, reach.shape)
    features = true @ random.standard_normal((TARGETS, TARGETS))
    for _ in range(4):
        features = np.maximum(features, 0) @ random.standard_normal((TARGETS, TARGETS))
    return Selection(features / np.sqrt(np.mean(features**2)), true)


def recommendation(data, count, random):
    """Deal out the most rated films. Ratings are features; topics are genres within a year."""

    def read(name):
        path = data / f"recommend/ml-latest-small/{name}.csv.gz"
        with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
            return list(csv.reader(file))[1:]

    user, film, stars, _ = np.array(read("ratings"), dtype=float).T
    film = film.astype(int)
    ratings = sparse.csr_array((stars / 5, (film, user.astype(int) - 1)))
    topics = {
        int(number): {(genre, title.strip()[-5:-1]) for genre in genres.split("|")}
        for number, title, genres in read("movies")
    }
    films = random.permutation(np.argsort(-np.bincount(film), kind="stable")[: count * ITEMS])
    common = Counter(topic for film in films for topic in sorted(topics[film])).most_common(TARGETS)
    true = np.array([[topic in topics[film] for topic, _ in common] for film in films], dtype=float)
    return Selection(*(a.reshape(count, ITEMS, -1) for a in (ratings[films].toarray(), true)))


def matching(data, count, random):
    """Cut Cora into close-knit parts, and halve each so that many citations cross."""
    cora = np.load(data / "graphs/cora/cora.npz")
    graph = nx.Graph(cora["edges"].tolist())
    links = nx.to_numpy_array(graph, range(len(graph)))
    nx.set_edge_attributes(graph, -1, "weight")  # So that the lightest cut has the most edges.
    free, parts = np.ones(len(graph), dtype=bool), []
    for _ in range(count):
        part, pull, degree = [], 1e-6 * random.random(len(graph)), links @ free + 1
        while len(part) < ITEMS:
            part.append(int(np.argmax(free * pull / degree)))
            free[part[-1]] = False
            pull += links[part[-1]]
        halves = nx.community.kernighan_lin_bisection(graph.subgraph(part).copy(), seed=0)
        parts.append(np.concatenate([random.permutation(sorted(half)) for half in halves]))
    true = np.array([links[np.ix_(part[:SIDE], part[SIDE:])].ravel() for part in parts])
    return Matching(cora["features"][np.array(parts)], true)


def networks(task, hidden, ways, train, held_out, epochs):
    """Yield the predictions of a network for each way to train: a function, a loss and a rate."""
    for fit, loss, rate in ways:
        model, validation = task.network(hidden), (task.features[held_out], task.true[held_out])
        examples = task.features[train], task.true[train]
        fit(model, loss, *examples, epochs, batch_size=4, lr=rate, validation=validation)
        yield model(task.features).detach().numpy()


def forests(task, train, trees):
    """Yield the predictions of a forest for each size of leaf."""
    for leaf in LEAVES:
        model = RandomForestRegressor(
            trees, min_samples_leaf=leaf, max_features="sqrt", random_state=0
        ).fit(*task.table(train))
        yield model.predict(task.table(slice(None))[0]).reshape(task.true.shape)


def evaluate(task, rest, test, quick, random):
    """Yield each method's name, and its objective on the test instances."""
    train, held_out = train_test_split(rest, test_size=0.2, random_state=0)
    problem, (epochs, trees) = task.problem(), (1, 1) if quick else (10, 100)

    def worth(predicted, rows=held_out):
        return learn.true_objective(problem, predicted[rows], task.true[rows], task.target)

    layers = [task.layer(problem, gamma) for gamma in task.gammas]
    errors = [learn.TwoStage(problem, task.target, criterion=c) for c in (None, nn.BCELoss())]
    kinds = {
        "Decision": [*product([learn.fit], layers, RATES)],
        "2Stage": [
            *product([learn.fit], errors, RATES),
            (learn.fit_two_stage, errors[1], RATES[1]),
        ],
    }
    methods = {
        f"{net}-{kind}": networks(task, hidden, kinds[kind], train, held_out, epochs)
        for kind, (net, hidden) in product(kinds, {"NN1": 0, "NN2": HIDDEN}.items())
    }
    for method, candidates in (methods | {"RF-2Stage": forests(task, train, trees)}).items():
        yield method, worth(max(candidates, key=lambda own: worth(own).mean()), test)
    guesses = (random.random(task.true.shape) for _ in range(5))
    yield "Random", np.mean([worth(guess, test) for guess in guesses], axis=0)
    yield "True values", worth(task.true, test)


def main():
    options = study.arguments(__doc__)
    parts = {
        budget: (125, ShuffleSplit(1, test_size=0.5, random_state=0)),
        recommendation: (97, KFold(3)),
        matching: (27, KFold(5, shuffle=True, random_state=0)),
    }
    results = defaultdict(lambda: defaultdict(list))
    for part, (count, splitter) in parts.items():
        if options.only and part.__name__ not in options.only:
            continue
        random = np.random.default_rng(0)
        task = part(options.data, 8 if options.quick else count, random)
        for split in islice(splitter.split(task.true), 1 if options.quick else None):
            for method, values in evaluate(task, *split, options.quick, random):
                results[part.__name__][method].extend(values)

    methods = next(iter(results.values()))
    rows = [[name, *(study.interval(own[name]) for own in results.values())] for name in methods]
    study.table("Objective on test instances", ["Method", *results], rows)
    rows = [
        [
            f"{net}-Decision less {rival}",
            *(
                study.interval(np.subtract(r[f"{net}-Decision"], r[rival]))
                for r in results.values()
            ),
        ]
        for net in ("NN1", "NN2")
        for rival in (f"{net}-2Stage", "RF-2Stage")
    ]
    study.table("Differences on the same instances", ["Difference", *results], rows)
    study.bars(options.out / "relaxations.png", results, "objective (higher is better)")


if __name__ == "__main__":
    main()
