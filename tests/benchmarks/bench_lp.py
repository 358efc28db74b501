"""Streams of LPs: the pruner and the plain solver against the fastest raw highspy loop."""

from functools import partial

import numpy as np
from highs_loop import fastest_loop
from report import duration, geometric_mean, load_lp_kernels, ratio, row, table, timed, wanted

import secateur as sc
from secateur import generate
from support import DATA, cold_solve

LOPSIDED = ("dense 20000x50", "nw04", "air03")
#: Those that raw HiGHS re-solves in about 0.1 ms or less.
TINY = ("adlittle", "afiro", "blend", "capri", "kb2", "recipe", "sc50a", "share2b")


def problems(quick):
    found = {"auction": partial(generate.auction, 538, 204)}
    if quick:
        return found
    for path in sorted(DATA.glob("lp/netlib/*.gz")):
        found[path.name.split(".")[0]] = partial(sc.load, path)
    if not DATA.is_dir():
        print(f"\nSkipped: the Netlib and MIPLIB files, as {DATA} is absent.")
    for path in sorted(DATA.glob("lp/relaxations/[an]*.gz")):
        found[path.name.split(".")[0]] = partial(sc.load, path)
    return found | {"dense 20000x50": partial(generate.dense_lp, 20_000, 50)}


def stream_of(problem, kind, count):
    random, data = np.random.default_rng(2027), problem.defaults

    def moved(numbers, noise):
        return numbers * (1 + noise * random.standard_normal(numbers.shape))

    def unrelated():
        if problem.A.shape[0] > 10 * problem.size:
            return random.standard_normal(problem.size)
        return data.cost * random.lognormal(0, 1, problem.size)

    if kind == "sides":
        factors = [moved(np.ones(problem.A.shape[0]), 0.02) for _ in range(count)]
        return [{"row_lower": data.row_lower * f, "row_upper": data.row_upper * f} for f in factors]
    if kind == "unrelated":
        return [{"cost": unrelated()} for _ in range(count)]
    if kind == "shift":
        later = unrelated()
        return [{"cost": moved(later if i > count / 2 else data.cost, 0.02)} for i in range(count)]
    return [{"cost": moved(data.cost, float(kind[:-1]) / 100)} for _ in range(count)]


def solve_all(kind, problem, stream):
    solver = kind(problem, "highs")
    return np.array([solver.solve(given).objective for given in stream])


def in_a_batch(problem, given):
    batch = sc.Pruner(problem, "highs").solve_batch(given)
    return batch.objective, batch.x


def race(problem, stream):
    """Return the seconds of the four sides, the baseline's name, and who was wrong how often."""
    raw, theirs, variant = fastest_loop(problem, stream)
    plain, full = timed(solve_all, sc.Solver, problem, stream)
    pruned, ours = timed(solve_all, sc.Pruner, problem, stream)
    given = {name: np.array([one[name] for one in stream]) for name in stream[0]}
    batched, (at_once, _) = timed(in_a_batch, problem, given)
    same = partial(np.isclose, rtol=1e-6, atol=1e-7, equal_nan=True)
    truth = ours.copy()
    for i in np.flatnonzero(~same(ours, theirs) | ~same(ours, full) | ~same(ours, at_once)):
        truth[i] = cold_solve(problem, **stream[i])[1]
    wrong = (~same([ours, full, at_once], truth)).any(axis=0).sum(), (~same(theirs, truth)).sum()
    return np.array([raw, plain, pruned, batched]) / len(stream), variant, wrong


def run(options):
    count = 12 if options.quick else 300
    loaded = {
        n: load().relax() for n, load in problems(options.quick).items() if wanted(options, n)
    }
    load_lp_kernels()
    run_streams(loaded, "2%", count)
    if tiny := {name: problem for name, problem in loaded.items() if name in TINY}:
        run_streams(tiny, "2%", 10_000)


def run_streams(loaded, kind, count):
    columns = "raw highspy", "Solver", "Pruner", "speed-up", "as one batch", "Pruner / Solver"
    table(f"LPs, {kind}: time a solve over {count} instances", "LP", *columns, "wrong: ours, raw")
    ordinary = []
    for name, problem in loaded.items():
        (raw, plain, pruned, batched), variant, wrong = race(
            problem, stream_of(problem, kind, count)
        )
        times = f"{duration(raw)} ({variant})", duration(plain), duration(pruned)
        gains = raw / pruned, raw / batched
        row(name, *times, *map(ratio, gains), f"{pruned / plain:.2f}", "{}, {}".format(*wrong))
        if name not in LOPSIDED:
            ordinary.append(gains)
    if ordinary:
        means = (ratio(geometric_mean(gains)) for gains in zip(*ordinary, strict=True))
        row(f"geometric mean of {len(ordinary)}", "", "", "", *means, "", "")
