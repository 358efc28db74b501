"""Streams of MIPs: the pruner against the same solver kept warm, at its best settings.

`--only` takes the names of problems, of solvers, or both.
"""

from functools import partial
from time import perf_counter

import numpy as np
from highs_loop import open_highs
from mip_families import facility_location, set_cover
from report import duration, geometric_mean, have, load_lp_kernels, ratio, row, table, timed

import secateur as sc
from support import DATA

#: The baseline's settings are chosen on this many instances, free of charge.
AUDITION = 3
#: A stream has 300 instances, or as many as the baseline solves in this time, but 30 at least.
SECONDS = 5


def highs_solver(problem, variant):
    highs = open_highs(problem, mip_rel_gap=0.0, mip_heuristic_run_feasibility_jump=False)
    positions, previous = np.arange(problem.size, dtype=np.int32), []

    def solve(cost):
        highs.changeColsCost(problem.size, positions, cost)
        if previous and variant == "last solution":
            highs.setSolution(problem.size, positions, previous[0])
        highs.run()
        previous[:] = [np.array(highs.getSolution().col_value)]
        return highs.getObjectiveValue()

    return solve


def scip_solver(problem, variant):
    """One model, which offers its ten best solutions to each next solve by itself."""
    from pyscipopt import SCIP_PARAMSETTING, ExprCons, Model, quicksum

    scip, data, A = Model(), problem.defaults, problem.A
    scip.hideOutput()
    if variant == "fast":
        for emphasis in (scip.setPresolve, scip.setHeuristics, scip.setSeparating):
            emphasis(SCIP_PARAMSETTING.FAST)
    bounds = np.clip([data.lower, data.upper], -1e20, 1e20).T
    x = [scip.addVar("", "CI"[int(i)], *b) for i, b in zip(problem.integer, bounds, strict=True)]
    for i, sides in enumerate(np.clip([data.row_lower, data.row_upper], -1e20, 1e20).T):
        entries = range(A.indptr[i], A.indptr[i + 1])
        scip.addCons(
            ExprCons(quicksum(float(A.data[k]) * x[A.indices[k]] for k in entries), *sides)
        )

    def solve(cost):
        scip.freeTransform()
        objective = quicksum(c * v for c, v in zip(cost.tolist(), x, strict=True) if c)
        scip.setObjective(objective, f"{problem.sense}imize")
        scip.optimize()
        best = scip.getBestSol()
        np.array([scip.getSolVal(best, v) for v in x])
        return scip.getObjVal() + float(data.offset)

    return solve


BASELINES = {
    "highs": (highs_solver, ("last solution", "no start")),
    "scip": (scip_solver, ("fast", "default")),
}


def warm_loop(backend, problem, costs):
    """Return the seconds, objectives and name of the variant that does best at first."""
    make, variants = BASELINES[backend]
    auditions = []
    for variant in variants:
        started, solve = perf_counter(), make(problem, variant)
        objectives = [solve(cost) for cost in costs[:AUDITION]]
        auditions.append((perf_counter() - started, variant, solve, objectives))
    seconds, variant, solve, objectives = min(auditions)
    count = max(int(SECONDS * AUDITION / seconds), 30)
    more, rest = timed(lambda: [solve(cost) for cost in costs[AUDITION:count]])
    return seconds + more, np.array(objectives + rest), variant


def pruned_loop(backend, problem, costs):
    pruner = sc.Pruner(problem, backend)
    return np.array([pruner.solve(cost=cost).objective for cost in costs])


def problems(quick):
    if quick:
        return {"facilities": partial(facility_location, 4, 6), "cover": partial(set_cover, 20, 60)}
    if not DATA.is_dir():
        print(f"\nSkipped: the MIPLIB files, as {DATA} is absent.")
    found = {p.name.split(".")[0]: partial(sc.load, p) for p in sorted(DATA.glob("mip/*.gz"))}
    return found | {
        "facilities": partial(facility_location, 15, 30),
        "cover": partial(set_cover, 100, 2000),
    }


def run(options):
    count, only = 8 if options.quick else 300, set(options.only)
    load_lp_kernels()
    loaded = {name: load() for name, load in problems(options.quick).items()}
    for backend in sorted(only & BASELINES.keys() or BASELINES):
        if backend == "scip" and not have("pyscipopt"):
            continue
        pruned_loop(backend, set_cover(5, 9), np.ones((6, 9)))  # Loads libraries and kernels.
        title = f"MIPs on {backend}, costs moved 2%: time a solve"
        table(title, "MIP", "instances", "kept warm", "Pruner", "speed-up", "answers that differ")
        ratios = []
        for name in sorted(only & loaded.keys()) or loaded:
            problem, random = loaded[name], np.random.default_rng(2027)
            costs = problem.defaults.cost * random.normal(1, 0.02, (count, problem.size))
            warm, theirs, variant = warm_loop(backend, problem, costs)
            pruned, ours = timed(pruned_loop, backend, problem, costs[: len(theirs)])
            ratios.append(warm / pruned)
            times = f"{duration(warm / len(ours))} ({variant})", duration(pruned / len(ours))
            row(
                name,
                len(ours),
                *times,
                ratio(ratios[-1]),
                (~np.isclose(ours, theirs, rtol=1e-6)).sum(),
            )
        row(f"geometric mean of {len(ratios)}", "", "", "", ratio(geometric_mean(ratios)), "")
