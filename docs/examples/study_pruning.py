"""Learning to prune, as published and certified: work per round, mistakes, and the kept streets."""

import gzip
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import study
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import secateur as sc
from secateur import generate

# The strings plugin is a distribution of its own; this finds it if it is not installed.
sys.path.append(str(Path(__file__).parents[2] / "plugins" / "strings"))
import secateur_strings

ROUNDS = 30
METHODS = ("full", "published", "certified")


def trip(edges, ends, cost, random):
    """Return the problem of travelling between two random nodes of `ends`."""
    return sc.ShortestPath(edges, cost, *random.choice(ends, 2, replace=False).tolist())


def pittsburgh(options):
    city = nx.read_graphml(options.data / "roads/osm/pittsburgh.graphml.gz")
    city = nx.convert_node_labels_to_integers(city)
    edges, ends = list(city.edges()), sorted(max(nx.strongly_connected_components(city), key=len))
    length = np.array([float(metres) for *_, metres in city.edges(data="length")])

    def noisy(metres):
        def stream(random):
            problem = trip(edges, ends, length, random)
            costs = length + metres * random.standard_normal((ROUNDS, len(length)))
            return problem, None, [{"cost": cost} for cost in costs.clip(0)]

        return stream

    streams = {"Pittsburgh, 1 m noise": noisy(1), "Pittsburgh, 10% noise": noisy(0.1 * length)}
    draw_streets(options.out / "pruning-streets.png", city, streams)
    return streams


def auction(options):
    def noisy(share):
        def stream(random):
            problem = generate.auction(goods=538, bids=204, seed=random.integers(2**31))
            prices = problem.defaults.cost * random.normal(1, share, (ROUNDS, problem.size))
            return problem, None, [{"cost": price} for price in prices]

        return stream

    return {"Auction, 0.2% noise": noisy(0.002), "Auction, 2% noise": noisy(0.02)}


def manhattan(options):
    edges, weekday, saturday = (
        np.loadtxt(options.data / f"roads/manhattan_hourly/{name}.csv.gz", delimiter=",")[:, 1:]
        for name in ("edges", "week", "sat")
    )
    edges, hours = edges.astype(int), np.c_[weekday, saturday].T

    def stream(random):
        problem = trip(edges.tolist(), np.unique(edges), hours[0], random)
        return problem, None, [{"cost": times} for times in hours]

    return {"Manhattan, hourly times": stream}


def dna(options):
    name = "lambda_phage.fa.gz" if options.quick else "ecoli_k12_mg1655.fna.gz"
    with gzip.open(options.data / "dna" / name, "rt", encoding="ascii") as file:
        text = "".join(line.strip() for line in file if not line.startswith(">"))
    problem = secateur_strings.Search(text)

    def stream(random):
        starts = random.choice(random.integers(len(text) - 100, size=5), ROUNDS)
        reads = [{"pattern": text[start : start + random.integers(20, 100)]} for start in starts]
        return problem, secateur_strings, reads

    return {"DNA, reads from 5 sites": stream}


def play(stream, seed):
    """Run each method on one stream. Return the solvers, and work and mistakes by round."""
    problem, backend, instances = stream(np.random.default_rng([seed, 1]))
    solvers = (
        sc.Solver(problem, backend),
        sc.Pruner(problem, backend, certify=False, seed=seed),
        sc.Pruner(problem, backend, timed=False),
    )
    answers = [[solver.solve(values) for values in instances] for solver in solvers]
    work = [[answer.work for answer in own] for own in answers]
    value = np.array([[a.objective if a.has_x else np.nan for a in own] for own in answers])
    return solvers, work, ~np.isclose(value, value[0], rtol=1e-9, atol=0)


def draw_streets(path, city, streams):
    places = np.array([(node["x"], node["y"]) for node in city.nodes.values()], dtype=float)
    streets = places[np.array(list(city.edges()))]
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    for axes, (title, stream) in zip(figure.subplots(1, 2), streams.items(), strict=True):
        _, published, certified = play(stream, seed=0)[0]
        axes.add_collection(LineCollection(streets, colors="0.8", linewidths=0.3))
        for name, pruner, color, width in (
            ("certified", certified, "C2", 4),
            ("published", published, "C1", 1.5),
        ):
            kept = streets[pruner.memory.kept]
            label = f"{name}: {len(kept)} of {len(streets):,} edges"
            axes.add_collection(LineCollection(kept, colors=color, linewidths=width, label=label))
        axes.autoscale()
        axes.set(title=title, aspect=1 / np.cos(np.radians(places[:, 1].mean())))
        axes.legend(loc="lower left")
        axes.set_axis_off()
    figure.supxlabel("© OpenStreetMap contributors", fontsize="small")
    figure.savefig(path, dpi=80)


def draw_work(path, curves):
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    for place, (title, (unit, work)) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(2, 3, place, title=title, xlabel="round", ylabel=unit)
        axes.plot(np.arange(work.shape[-1]) + 1, work.mean(axis=0).T, label=METHODS)
        axes.set_ylim(0)
    figure.axes[0].legend()
    figure.savefig(path, dpi=80)


def summarise(stream, runs):
    """Return a stream's work by run, method and round, its unit, and its cells in both tables."""
    records = []
    for seed in range(runs):
        (_, *pruners), work, mistakes = play(stream, seed)
        published, certified = (pruner.stats for pruner in pruners)
        in_full = certified.full_solves / certified.solves
        records.append((work, mistakes.mean(axis=1)[1:], in_full, published.kept))
    work, mistakes, in_full, kept = map(np.array, zip(*records, strict=True))
    whole, late = work.mean(axis=2), work[:, :, -10:].mean(axis=2)
    shares = 100 * np.c_[whole[:, 1:] / whole[:, :1], late[:, 1:] / late[:, :1].clip(1)]
    effort = [study.interval(column, 0) for column in (work[:, 0, 0], whole[:, 0], *shares.T)]
    outcome = [
        *(study.interval(rate, 3) for rate in mistakes.T),
        f"{study.interval(kept, 0)} of {published.universe:,} {published.elements}",
        study.interval(in_full),
    ]
    return work, published.work_unit, effort, outcome


def main():
    options = study.arguments(__doc__)
    curves, efforts, outcomes = {}, [], []
    for part in (pittsburgh, auction, manhattan, dna):
        if options.only and part.__name__ not in options.only:
            continue
        for name, stream in part(options).items():
            work, unit, effort, outcome = summarise(stream, 2 if options.quick else 40)
            curves[name] = unit, work
            efforts.append([name, unit, *effort])
            outcomes.append([name, *outcome])
    shares = [f"{method}{when}, %" for when in ("", ", last 10") for method in METHODS[1:]]
    study.table("Work per round", ["Stream", "Unit", "full, round 1", "full", *shares], efforts)
    header = ["Mistakes, published", "Mistakes, certified", "Kept, published", "In full, certified"]
    study.table("Mistakes, and what is kept", ["Stream", *header], outcomes)
    draw_work(options.out / "pruning-work.png", curves)


if __name__ == "__main__":
    main()
