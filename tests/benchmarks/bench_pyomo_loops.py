"""The one-line change, on loops that edit or rebuild a Pyomo model between solves.

Only the name given to `SolverFactory` differs. The time is that of the `solve` calls, the first
included, and the baseline is the faster of `appsi_highs` and `highs` on one thread.
"""

import gc
from functools import cache
from time import process_time

import numpy as np
from report import duration, geometric_mean, have, ratio, row, table

import secateur as sc

PEERS = ("appsi_highs", "highs")
QUIET = {"threads": 1, "output_flag": False}


def play(loop, count, name, options, tape):
    """Return the seconds that a solver takes on a loop, and its objectives."""
    import pyomo.environ as pyo

    replay, objectives, seconds = iter(tape.copy()), [], 0.0
    recording = not tape

    def agreed(value):
        if not recording:
            return next(replay)
        tape.append(value() if callable(value) else value)
        return tape[-1]

    @cache
    def solver_for(role):
        solver = pyo.SolverFactory(name)
        solver.options.update(options if name == "secateur" else QUIET | options)
        return solver

    gc.collect()  # Or this solver pays for the garbage of the one before.
    for role, model in loop(agreed, count):
        solver, started = solver_for(role), process_time()
        results = solver.solve(model)
        seconds += process_time() - started
        pyo.assert_optimal_termination(results)
        objectives.append(pyo.value(next(model.component_data_objects(pyo.Objective))))
    return seconds, np.array(objectives)


def forget():
    """Leave nothing learned for the next loop's first model to start from."""
    import pyomo.environ as pyo

    pyo.SolverFactory("secateur").solve(pyo.ConcreteModel())


def warm_up(workloads, quick):
    """Load the solvers, the plugins and the compiled kernels."""
    small = sc.LinearProblem([1, 2], [[1, 1]], row_lower=1)
    for _ in range(0 if quick else 3):
        sc.Pruner(small, policy="always").solve()
    for name in () if quick else (*PEERS, "secateur"):
        play(workloads.control, 30, name, {}, [])
        play(workloads.market, 1, name, {"mip_rel_gap": 0.1}, [])


def run(options):
    if not have("pyomo", "pandas"):
        return
    import pyomo_workloads as workloads

    import secateur_pyomo  # noqa: F401

    if not workloads.SERIES.exists():
        print(f"\nSkipped: needs {workloads.SERIES}.")
        return
    warm_up(workloads, options.quick)
    only = options.only or (("mpc_rebuilt", "benders", "columns", "dea") if options.quick else ())
    for kind, loops in ("LP", workloads.LINEAR), ("MIP", workloads.INTEGER):
        columns = "what changes", "solves", "Pyomo with HiGHS", "Secateur", "speed-up", "differ"
        table(f"Pyomo {kind} loops: time a solve", "loop", *columns)
        gains = []
        for name, (what, loop, count, settings) in loops.items():
            if only and name not in only:
                continue
            count, tape = 3 if options.quick else count, []
            runs = {peer: play(loop, count, peer, settings, tape) for peer in PEERS}
            best = min(PEERS, key=lambda peer: runs[peer][0])
            slow, theirs = runs[best]
            forget()
            fast, ours = play(loop, count, "secateur", settings, tape)
            differ = (~np.isclose(ours, theirs, rtol=1e-6 if kind == "LP" else 1e-4)).sum()
            times = f"{duration(slow / len(ours))} ({best})", duration(fast / len(ours))
            gains.append(slow / fast)
            row(name, what, len(ours), *times, ratio(gains[-1]), differ)
        if gains:
            print(f"\nGeometric mean {ratio(geometric_mean(gains))}, worst {ratio(min(gains))}.")
