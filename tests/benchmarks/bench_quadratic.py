"""Streams of quadratic programs, against the fastest of five warm solvers."""

from collections.abc import Callable
from functools import cache, partial
from time import perf_counter
from typing import NamedTuple

import numpy as np
from report import duration, have, ratio, row, table, timed, wanted
from scipy import sparse

import secateur as sc
from quadratics import LIMITS, maros_meszaros
from support import DATA

#: Seconds for each peer's trial, and for the run of the fastest. Each solves the stream's start.
TRIAL, RUN = 0.4, 4.0
YEAR, RISK_AVERSION = 252, 10


class Stream(NamedTuple):
    """An instance, and what differs from it in each of `count` others."""

    base: dict
    changes: Callable[[int], dict]
    count: int


def instance(Q, cost, A, *limits):
    sizes = (A.shape[0],) * 2 + (len(cost),) * 2
    limits = (np.zeros(size) + limit for limit, size in zip(limits, sizes, strict=True))
    return {"Q": Q, "cost": cost, "A": A, **dict(zip(LIMITS, limits, strict=True))}


def from_tables(base, tables):
    count = len(next(iter(tables.values())))
    return Stream(base, lambda i: {name: table[i] for name, table in tables.items()}, count)


def markowitz(rolling):
    """Long only, by the last year's mean returns. A rolling covariance is shrunk by a tenth."""
    path = DATA / "portfolio/sp500_daily_2015_2020.csv.gz"
    prices = np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 472))
    returns = YEAR * (prices[1:] / prices[:-1] - 1)

    def changes(day):
        window = returns[day : day + YEAR]
        if not rolling:
            return {"cost": -window.mean(axis=0)}
        risk = RISK_AVERSION / YEAR * np.cov(window.T)
        return {"cost": -window.mean(axis=0), "Q": 0.9 * risk + 0.1 * np.diag(risk.diagonal())}

    first = {"Q": RISK_AVERSION / YEAR * np.cov(returns.T)} | changes(0)
    base = instance(first["Q"], first["cost"], np.ones((1, 471)), 1, 1, 0, np.inf)
    return Stream(base, changes, len(returns) - YEAR)


def texas():
    """Hourly DC optimal power flow, with the generators' quadratic costs."""
    from real_streams import network, read_grid

    grid = read_grid("texas2000")
    (A, fixed), on, load = network(grid), grid["gen_on"], grid["load"]
    units, buses = on.sum(), load.shape[1]
    squares = np.pad(2 * grid["gen_c2"][on], (0, A.shape[1] - units))
    cost = np.r_[grid["gen_c1"][on], fixed["cost"][units:]]

    def changes(hour):
        sides, upper = np.pad(load[hour], (0, A.shape[0] - buses)), fixed["upper"].copy()
        upper[units : units + buses] = load[hour]
        return {"row_lower": sides, "row_upper": sides, "upper": upper}

    base = instance(sparse.diags_array(squares, format="csr"), cost, A, *map(fixed.get, LIMITS))
    return Stream(base, changes, len(load))


def controller(name, count):
    """The published instances in their order, again and again, each scaled by about 1%."""
    file = dict(np.load(DATA / f"qp/mpc/{name}.npz"))
    order = np.arange(count) % len(file["objective"])
    scale = np.random.default_rng(0).normal(1, 0.01, (count, 1))
    tables = {"cost": (file["q"][order] if file["q"].ndim == 2 else file["q"]) * scale}
    if "A" in file:
        tables |= {"lower": file["lb"][order], "upper": file["ub"][order]}
        Q, A = sparse.csr_array(file["P"]), sparse.csr_array(np.r_[file["A"], file["G"]])
        sides = np.r_[file["b"], file["h"] - np.inf], np.r_[file["b"], file["h"]]
    else:
        tables |= {"row_upper": file["h"][order]} if file["h"].ndim == 2 else {}
        Q, A, sides = file["P"], file["G"], (-np.inf, np.atleast_2d(file["h"])[0])
    base = instance(Q, tables["cost"][0], A, *sides, -np.inf, np.inf)
    return base | {field: table[0] for field, table in tables.items()}, tables


def perturbed(name):
    """A Maros-Meszaros problem, each of whose costs is scaled by about 2%."""
    problem = maros_meszaros(name)
    data = problem.defaults
    costs = data.cost * np.random.default_rng(0).normal(1, 0.02, (100, problem.size))
    base = instance(problem.Q.copy(), data.cost.copy(), problem.A.copy(), *data.limits)
    return from_tables(base, {"cost": costs})


def with_secateur(now):
    pruner = sc.Pruner(sc.QuadraticProblem(**now))
    return lambda changes: pruner.solve(changes).objective


def clocked(loop, stream, seconds=np.inf):
    """Return the seconds to set up, those of each solve, and the objectives."""
    started = perf_counter()
    solve = loop(dict(stream.base))
    set_up, spent, objectives = perf_counter() - started, 0.0, []
    while len(objectives) < stream.count and (spent < seconds or len(objectives) < 2):
        changes = stream.changes(len(objectives))
        started = perf_counter()
        objectives.append(solve(changes))
        if len(objectives) == 1:
            set_up += perf_counter() - started
        else:
            spent += perf_counter() - started
        if np.isnan(objectives[-1]):
            break
    # The first solve is a cold one, and counts once in the whole stream.
    pace = spent / max(len(objectives) - 1, 1)
    return (set_up + pace * (stream.count - 1)) / stream.count, np.array(objectives)


def differing(theirs, ours):
    ours = ours[: len(theirs)]
    size = np.abs(ours).mean()  # Beside an optimum of zero, only an absolute error has a meaning.
    return int((~np.isclose(theirs, ours, 1e-6, 1e-6 * size if size > 1e-12 else 1e-4)).sum())


def race(title, stream, quick):
    from qp_loops import loops_for

    stream = stream._replace(count=min(stream.count, 5)) if quick else stream
    ours, objectives = clocked(with_secateur, stream)
    loops, trials = loops_for(stream.base), {}
    for name, loop in loops.items():
        seconds, theirs = clocked(loop, stream, TRIAL)
        trials[name] = np.inf if differing(theirs, objectives) else seconds
    best = min(trials, key=trials.get)
    seconds, theirs = clocked(loops[best], stream, RUN)
    differ = f"{differing(theirs, objectives)} of {len(theirs)}"
    size = "{:,} x {:,}".format(*stream.base["A"].shape)
    times = duration(seconds), duration(ours), ratio(seconds / ours)
    row(title, size, f"{stream.count:,}", best, *times, differ)


def race_controller(name, count):
    from qp_loops import daqp_on_tables

    base, tables = controller(name, count)
    stream = from_tables(base, tables)
    started = perf_counter()
    batch = sc.Pruner(sc.QuadraticProblem(**base)).solve_batch(tables)
    assert np.isfinite(batch.x).all()
    together = (perf_counter() - started) / count
    single, objectives = clocked(with_secateur, stream)
    seconds, theirs = timed(daqp_on_tables, base, tables)
    seconds /= count
    times = (f"{duration(ours)}, {ratio(seconds / ours)}" for ours in (together, single))
    differ = differing(theirs, batch.objective) + differing(theirs, objectives)
    size = "{:,} x {:,}".format(*base["A"].shape)
    row(name, size, f"{count:,}", duration(seconds), *times, differ)


@cache
def warm_up():
    """Load the compiled kernels, which is not timed."""
    base, tables = controller("LIPMWALK", 200)
    sc.Pruner(sc.QuadraticProblem(**base), policy="always").solve_batch(tables)


STREAMS = {
    "markowitz": ("Markowitz, Q fixed", partial(markowitz, False)),
    "rolling": ("Markowitz, rolling covariance", partial(markowitz, True)),
    "texas": ("Texas, hourly for a year", texas),
    **{
        name: (f"{name}, costs moved by 2%", partial(perturbed, name))
        for name in ("PRIMAL3", "MOSARQP2", "AUG3DCQP", "CONT-050", "QSCSD8", "QPCSTAIR")
    },
}
CONTROLLERS = {"LIPMWALK": 30_000, "WHLIPBAL": 30_000, "QUADCMPC": 200}


def run(options):
    if not DATA.is_dir():
        print("\nSkipped: needs the data sets; set SECATEUR_DATA.")
        return
    if not have("clarabel", "osqp", "pandas"):
        return
    warm_up()
    columns = "Rows x columns", "Solves", "Fastest peer", "Its time", "Pruner", "Speed-up"
    table("Quadratic programs: time a solve", "Stream", *columns, "Answers that differ")
    for name in ["MOSARQP2"] if options.quick else STREAMS:
        if wanted(options, name):
            race(STREAMS[name][0], STREAMS[name][1](), options.quick)
    columns = "Rows x columns", "Solves", "DAQP", "One batch", "Singly", "Answers that differ"
    table("Robot controllers: time a solve, and speed-up", "Set", *columns)
    for name, count in CONTROLLERS.items():
        if wanted(options, name):
            race_controller(name, 6 if options.quick else count)
