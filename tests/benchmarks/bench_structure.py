"""Matrices that change, and rows and columns that come and go.

Cases: entry, tall, cvar, rows, columns. Building each new problem counts in Secateur's time.
"""

import warnings
from functools import partial
from itertools import product
from time import perf_counter

import numpy as np
from generation import crews, cutting_stock, ellipsoid, polytope
from highs_loop import DUAL, PRIMAL, add_columns, add_rows, answer, open_highs
from report import (
    differing,
    duration,
    fastest,
    have,
    load_lp_kernels,
    ratio,
    row,
    table,
    timed,
    wanted,
)
from scipy import sparse

import secateur as sc
from secateur import generate
from support import DATA

KINDS = sc.Solver, sc.Pruner
TAIL, TRIAL = 0.05, 4


def one_at_a_time(kind, problem, name, numbers, places, values):
    """Change one of the numbers before each solve, in an array that is the user's own."""
    solver, objectives, numbers = kind(problem), [], numbers.copy()
    flat = numbers.data if sparse.issparse(numbers) else numbers.reshape(-1)
    for place, value in zip(places, values, strict=True):
        flat[place] = value
        objectives.append(solver.solve({name: numbers}).objective)
    return objectives


def raw_entries(problem, places, values):
    highs, A, objectives = open_highs(problem), problem.A.tocoo(), []
    for place, value in zip(places, values, strict=True):
        highs.changeCoeff(A.row[place], A.col[place], value)
        objectives.append(answer(highs)[0])
    return objectives


def entry(quick):
    count, random = 10 if quick else 3000, np.random.default_rng(0)
    columns = "LP", "Kind", "A cost", "A matrix entry", "Entry / cost", "Answers that differ"
    table(f"One number moves by 2%: time a solve over {count}. Target: 1.5 at most", *columns)
    dense, auction = generate.dense_lp(60, 12), generate.auction(40, 60)

    def moves(numbers):
        places = random.integers(len(numbers), size=count)
        return places, numbers[places] * random.normal(1, 0.02, count)

    for title, problem, A in (
        ("60 x 12, as an array", dense, dense.A.toarray()),
        ("40 x 60, as CSR", auction, auction.A),
    ):
        cost = problem.defaults.cost
        costs, entries = moves(cost), moves(problem.A.data)
        truth = raw_entries(problem, *entries)
        assert np.isfinite(truth).all()
        for kind in KINDS:
            base, _ = timed(one_at_a_time, kind, problem, "cost", cost, *costs)
            seconds, found = timed(one_at_a_time, kind, problem, "A", A, *entries)
            times = duration(base / count), duration(seconds / count), f"{seconds / base:.2f}"
            row(title, kind.__name__, *times, differing(found, truth))


def raw_matrices(problem, matrices, warm):
    """Pass each whole model, and if `warm` the basis of the one before."""
    highs, data, A = open_highs(problem, presolve="off"), problem.defaults, problem.A
    head = problem.size, A.shape[0], A.nnz, 2, int(problem.sign), 0.0, data.cost
    limits = data.lower, data.upper, data.row_lower, data.row_upper
    continuous, objectives = np.zeros(problem.size, np.int32), []
    for matrix in matrices:
        basis = highs.getBasis()
        highs.passModel(*head, *limits, A.indptr, A.indices, matrix.ravel(), continuous)
        if warm and basis.valid:
            highs.setBasis(basis)
        objectives.append(answer(highs)[0])
    return objectives


def with_matrices(kind, problem, matrices):
    solver = kind(problem)
    return [solver.solve(A=matrix).objective for matrix in matrices]


def against(baseline, truth, run, count):
    """Time a Solver and a Pruner. Return their cells, and how many of their answers differ."""
    seconds, found = zip(*(timed(run, kind) for kind in KINDS), strict=True)
    cells = (f"{duration(own / count)}, {ratio(baseline / own)}" for own in seconds)
    return *cells, differing(found, truth)


def tall(quick):
    count, shape = (6, (300, 5)) if quick else (150, (5000, 20))
    problem = generate.dense_lp(*shape)
    matrices = problem.A.toarray() * np.random.default_rng(0).normal(1, 0.01, (count, *shape))
    warm = min((True, False), key=lambda w: timed(raw_matrices, problem, matrices[:8], w)[0])
    raw, truth = timed(raw_matrices, problem, matrices, warm)
    columns = "LP", "Raw HiGHS", "Solver", "Pruner", "Answers that differ"
    table(f"Every entry moves by 1%: time a solve over {count}. Target: 10x", *columns)
    ours = against(raw, truth, lambda kind: with_matrices(kind, problem, matrices), count)
    baseline = f"{duration(raw / count)} ({'old basis' if warm else 'cold'})"
    row("{:,} x {}".format(*shape), baseline, *ours)


def least_cvar(scenarios, days, stocks):
    """Columns: the weights, the value at risk, and each day's loss beyond it."""
    count, size = scenarios.shape
    gains = sparse.csr_array(np.block([[np.ones(size), 0], [scenarios, np.ones((count, 1))]]))
    return sc.LinearProblem(
        np.r_[np.zeros(size), 1, np.full(count, 1 / (TAIL * count))],
        sparse.hstack([gains, sparse.eye_array(count + 1, count, k=-1, format="csr")]),
        row_lower=np.r_[1, np.zeros(count)],
        row_upper=np.r_[1, np.full(count, np.inf)],
        lower=np.r_[np.zeros(size), -np.inf, np.zeros(count)],
        names=[*stocks, "value at risk", *days],
        row_names=["budget", *days],
    )


def windows(returns, window):
    """Yield the arguments of `least_cvar` for each day."""
    days = [f"day {day}" for day in range(len(returns))]
    stocks = [f"stock {stock}" for stock in range(returns.shape[1])]
    for start in range(len(returns) - window + 1):
        yield returns[start : start + window], days[start : start + window], stocks


def followed_backtest(returns, window, kind):
    solver, objectives = None, []
    for arguments in windows(returns, window):
        problem = least_cvar(*arguments)
        if solver is None:
            solver = kind(problem)
        else:
            solver.follow(problem)
        solution = solver.solve()
        objectives.append(solution.objective if len(solution.x) else np.nan)
    return objectives


def raw_backtest(returns, window):
    """One warm model, which gains a day's row and column and loses those of the oldest."""
    highs, size = open_highs(least_cvar(*next(windows(returns, window)))), returns.shape[1]
    objectives, price = [answer(highs)[0]], np.array([1 / (TAIL * window)])
    for today in returns[window:]:
        highs.deleteRows(1, np.array([1], np.int32))
        highs.deleteCols(1, np.array([size + 1], np.int32))
        add_columns(highs, np.zeros((1, 0)), price)
        add_rows(highs, np.r_[today, 1, np.zeros(window - 1), 1][None], [0.0], [np.inf])
        objectives.append(answer(highs)[0])
    return objectives


def cvxpy_backtest(returns, window, solver, rebuilt):
    """Return the seconds of a day, leaving out the first, which compiles; and the objectives."""
    import cvxpy as cp

    def build(scenarios):
        weights, level = cp.Variable(returns.shape[1], nonneg=True), cp.Variable()
        beyond = cp.sum(cp.pos(-scenarios @ weights - level)) / (TAIL * window)
        return cp.Problem(cp.Minimize(level + beyond), [cp.sum(weights) == 1])

    past = cp.Parameter((window, returns.shape[1]))
    model, clock, objectives = build(past), [], []
    for past.value, _, _ in windows(returns, window):
        with warnings.catch_warnings(action="ignore"):
            objectives.append((build(past.value) if rebuilt else model).solve(solver=solver))
        clock.append(perf_counter())
    return np.diff(clock).mean(), objectives


def cvar(quick):
    if not DATA.is_dir():
        print(f"\nSkipped: the backtest, as {DATA} is absent.")
        return
    if not have("cvxpy"):
        return
    from bench_cvxpy import returns_of

    count = 6 if quick else 250
    columns = "Stocks x days", "CVXPY", "Raw HiGHS", "Kind", "Time", "vs CVXPY", "vs raw", "Differ"
    table(f"A CVaR backtest: time a day over {count}. Targets: 5x CVXPY, 2x raw HiGHS", *columns)
    for stocks, window in [(10, 40)] if quick else [(50, 1000), (471, 250)]:
        returns = returns_of(stocks)[: window + count - 1]
        ways = list(product(("HIGHS", "CLARABEL"), (False, True)))
        way = min(ways, key=lambda way: cvxpy_backtest(returns[: window + TRIAL], window, *way)[0])
        slow, theirs = cvxpy_backtest(returns[: window + 5 * TRIAL], window, *way)
        raw, truth = timed(raw_backtest, returns, window)
        peer = f"{duration(slow)} ({way[0]}, {'rebuilt' if way[1] else 'a Parameter'})"
        for kind in KINDS:
            seconds, found = timed(followed_backtest, returns, window, kind)
            gains = ratio(slow * count / seconds), ratio(raw / seconds)
            differ = differing(found, truth) + differing(found[: len(theirs)], theirs, 1e-5)
            times = duration(raw / count), kind.__name__, duration(seconds / count)
            row(f"{stocks} x {window:,}", peer, *times, *gains, differ)


def generated(title, makers, quick):
    columns = "Task", "Raw HiGHS", "Kind", "Time", "Time / raw", "Rounds: ours, raw", "Same optimum"
    table(f"{title}: the whole run, pricing included. Target: 1.2 at most", *columns)
    for make in makers:
        task = make(quick)
        loops = [partial(task.by_hand, simplex_strategy=way) for way in (DUAL, PRIMAL)]
        raw, (truth, raw_rounds) = fastest(loops * 2)
        for kind in KINDS:
            seconds, (found, rounds) = fastest([partial(task.by_follow, kind)] * 2)
            times = duration(raw), kind.__name__, duration(seconds), f"{seconds / raw:.2f}"
            same = "no" if differing(found, truth, task.tolerance) else "yes"
            row(task.title, *times, f"{rounds}, {raw_rounds}", same)


CASES = {
    "entry": entry,
    "tall": tall,
    "cvar": cvar,
    "rows": partial(generated, "Row generation", (polytope, ellipsoid)),
    "columns": partial(generated, "Column generation", (crews, cutting_stock)),
}


def run(options):
    load_lp_kernels()
    for name, case in CASES.items():
        if wanted(options, name):
            case(options.quick)
