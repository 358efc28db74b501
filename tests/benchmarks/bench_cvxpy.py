"""CVXPY loops: the drop-in and `sc.load`, against CVXPY on its fastest free solver.

Every side builds the problem, compiles it, solves the same stream and reads the decision, so
learning is included. The baseline is the free solver that is fastest on the first steps, of those
installed that get them right. A loop that feeds on its decisions is recorded, then replayed.
"""

import warnings
from functools import cache, partial
from math import inf
from time import perf_counter

import numpy as np
from report import duration, have, ratio, row, table, timed, wanted
from scipy.linalg import expm

import secateur as sc
from support import DATA

FREE = ("OSQP", "PIQP", "CLARABEL", "HIGHS", "SCS", "DAQP", "PROXQP")
TRIAL, YEAR, MONTH, FACTORS = 6, 250, 21, 10
#: A solver drops out of the trial if it is this many times slower than another, or this far off.
HOPELESS, AGREEMENT = 3, 1e-3


def returns_of(assets):
    """Daily returns, in percent."""
    file = DATA / "portfolio" / "sp500_daily_2015_2020.csv.gz"
    prices = np.loadtxt(file, delimiter=",", skiprows=1, usecols=range(1, assets + 1))
    return 100 * (prices[1:] / prices[:-1] - 1)


def markowitz(cp, quick):
    """Long only; a year's mean returns move daily, under the covariance of the first two years."""
    returns, days = returns_of(30 if quick else 471), 12 if quick else 250
    size, risk = returns.shape[1], np.cov(returns[: 2 * YEAR].T)

    def build(leaf):
        w = cp.Variable(size)
        goal = leaf("mean", size) @ w - 0.1 * cp.quad_form(w, cp.psd_wrap(risk))
        return cp.Problem(cp.Maximize(goal), [cp.sum(w) == 1, w >= 0, w <= 0.05]), w

    means = (returns[day - YEAR : day].mean(axis=0) for day in 2 * YEAR + np.arange(days))
    return build, [{"mean": mean} for mean in means]


def trading(cp, quick):
    """A factor model that is fitted monthly, and a cost for trading from yesterday's holdings."""
    returns, days = returns_of(30 if quick else 471), 12 if quick else 250
    size = returns.shape[1]

    def build(leaf):
        w = cp.Variable(size)
        risk = cp.sum_squares(leaf("factors", (FACTORS, size)) @ w)
        risk += cp.sum_squares(cp.multiply(leaf("specific", size), w))
        goal = leaf("mean", size) @ w - 0.1 * risk - 0.01 * cp.norm1(w - leaf("held", size))
        return cp.Problem(cp.Maximize(goal), [cp.sum(w) == 1, w >= 0, w <= 0.05]), w

    decide, held, stream = recorder(cp, build), np.full(size, 1 / size), []
    for day in range(YEAR, YEAR + days):
        past = returns[day - YEAR : day]
        if (day - YEAR) % MONTH == 0:
            _, sizes, axes = np.linalg.svd(past - past.mean(axis=0), full_matrices=False)
            factors = sizes[:FACTORS, None] * axes[:FACTORS] / YEAR**0.5
            specific = np.sqrt(past.var(axis=0) - (factors**2).sum(axis=0))
        stream.append(
            {"mean": past.mean(0), "factors": factors, "specific": specific, "held": held}
        )
        held = decide(stream[-1]).round(6).clip(0) * (1 + returns[day] / 100)
        held /= held.sum()
    return build, stream


def cvar(cp, quick):
    """The least expected loss on the worst 5% of the last year's days: an LP whose matrix rolls."""
    returns, days = returns_of(20 if quick else 100), 12 if quick else 150
    size = returns.shape[1]

    def build(leaf):
        w, level = cp.Variable(size), cp.Variable()
        goal = level + cp.sum(cp.pos(-leaf("past", (YEAR, size)) @ w - level)) / (0.05 * YEAR)
        return cp.Problem(cp.Minimize(goal), [cp.sum(w) == 1, w >= 0]), w

    return build, [{"past": returns[day : day + YEAR]} for day in range(days)]


def masses(cp, quick):
    """Six masses on springs, three forces and random pushes (Wang and Boyd, 2010)."""
    horizon, steps = (5, 12) if quick else (30, 1000)
    motion = np.zeros((15, 15))
    motion[:6, 6:12], motion[6:12, :6] = np.eye(6), np.eye(6, k=1) + np.eye(6, k=-1) - 2 * np.eye(6)
    motion[[6, 8, 9], [12, 13, 14]], motion[[7, 10, 11], [12, 13, 14]] = 1, -1
    A, B = np.split(expm(0.5 * motion)[:12], [12], axis=1)

    def build(leaf):
        x, u = cp.Variable((12, horizon + 1)), cp.Variable((3, horizon))
        rows = [x[:, 0] == leaf("state", 12), x[:, 1:] == A @ x[:, :-1] + B @ u]
        rows += [u >= -0.5, u <= 0.5, x[:6, 1:] >= -4, x[:6, 1:] <= 4]
        return cp.Problem(cp.Minimize(cp.sum_squares(x) + cp.sum_squares(u)), rows), u

    decide, random, stream = (
        recorder(cp, build),
        np.random.default_rng(0),
        [{"state": np.zeros(12)}],
    )
    while len(stream) <= steps:
        push = np.r_[np.zeros(6), random.uniform(-0.25, 0.25, 6)]
        stream.append({"state": A @ stream[-1]["state"] + B @ decide(stream[-1])[:, 0] + push})
    return build, stream[1:]


def with_parameters(cp, build):
    return build(lambda name, shape: cp.Parameter(shape, name))


def recorder(cp, build):
    model, decision = with_parameters(cp, build)

    def decide(values):
        for name, parameter in model.param_dict.items():
            parameter.value = values[name]
        model.solve("CLARABEL")
        return decision.value

    return decide


def kept(cp, build, stream, solver):
    """The loop that CVXPY recommends: one Problem, with Parameters."""
    (model, decision), objectives = with_parameters(cp, build), []
    parameters = model.param_dict
    for values in stream:
        for name, value in values.items():
            if parameters[name].value is not value:
                parameters[name].value = value
        objectives.append(model.solve(solver=solver))
        assert decision.value is not None
    return np.array(objectives)


def rebuilt(cp, build, stream, solver):
    """The loop that most people write: a new Problem for each step."""
    models = (build(lambda name, _, values=values: values[name])[0] for values in stream)
    return np.array([model.solve(solver=solver) for model in models])


def loaded(cp, build, stream, policy="auto"):
    from secateur_cvxpy import columns

    model, decision = with_parameters(cp, build)
    pruner, objectives = sc.Pruner(sc.load(model), policy=policy), []
    places = columns(model, decision)
    for values in stream:
        solution = pruner.solve(values)
        objectives.append(solution.objective)
        assert solution.x[places].shape == decision.shape
    return np.array(objectives)


def difference(objectives, truth):
    return np.abs(objectives - truth).max() / np.abs(truth).mean()


def fastest(cp, loop, build, stream):
    """Race the free solvers on the first steps, leaving out what the very first one takes."""
    truth, seconds = loop(cp, build, stream[:TRIAL], "CLARABEL"), {}

    def clocked(marks):
        for values in stream[:TRIAL]:
            yield values
            marks.append(perf_counter())
            if marks[2:] and np.diff(marks).min() > HOPELESS * min(seconds.values(), default=inf):
                return

    for solver in filter(cp.installed_solvers().__contains__, FREE):
        try:
            objectives = loop(cp, build, clocked(marks := []), solver)
        except (cp.SolverError, AssertionError):
            continue
        if len(objectives) == TRIAL and difference(objectives, truth) <= AGREEMENT:
            seconds[solver] = np.median(np.diff(marks))
    return min(seconds, key=seconds.get)


CASES = {
    "markowitz": (markowitz, kept),
    "trading": (trading, kept),
    "cvar": (cvar, kept),
    "mpc": (masses, kept),
    "markowitz-rebuilt": (markowitz, rebuilt),
    "mpc-rebuilt": (masses, rebuilt),
}


def run(options):
    if not have("cvxpy"):
        return
    import cvxpy as cp

    from secateur_cvxpy import Secateur

    columns = "Loop", "Steps", "Baseline", "A step", "Drop-in", "`sc.load`", "Objectives differ by"
    table("CVXPY loops, against CVXPY on its fastest free solver", *columns)
    made = cache(lambda make, quick: make(cp, quick))
    for name, (make, loop) in CASES.items():
        if not wanted(options, name) or (make is not masses and not DATA.is_dir()):
            continue
        if not options.quick:
            loaded(cp, *made(make, True), "always")  # Imports, and Numba's compiling.
        build, stream = made(make, options.quick)
        stream = stream if loop is kept else stream[:50]
        with warnings.catch_warnings(action="ignore"):
            solver = fastest(cp, loop, build, stream)
        base, truth = timed(loop, cp, build, stream, solver)
        sides = [partial(loop, solver=Secateur()), *([loaded] if loop is kept else [])]
        seconds, objectives = zip(*(timed(side, cp, build, stream) for side in sides), strict=True)
        ratios = [*(ratio(base / own) for own in seconds), ""][:2]
        worst = max(difference(own, truth) for own in objectives)
        row(name, len(stream), solver, duration(base / len(stream)), *ratios, f"{worst:.0e}")
