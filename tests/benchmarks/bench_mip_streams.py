"""MIPs whose sides, bounds and costs move by a lot: a default pruner against raw solver loops.

The raw loops take seconds an instance, so each stream is cut to its first ones.
"""

from functools import partial
from math import inf
from time import perf_counter

import numpy as np
from mip_streams import changes, commitment, competition, made_up_days, raw_highs, raw_scip
from report import duration, geometric_mean, have, ratio, row, table, timed, wanted
from rts_days import rts_days

import secateur as sc
from support import DATA

#: Each stream, how many of its instances are solved, and whether SCIP is a baseline too.
STREAMS = {
    "commit30": (partial(commitment, 30, 0.01), 15, False),
    "commit60": (partial(commitment, 60, 0.01), 10, False),
    "rts-gmlc": (partial(rts_days, 0.01), 4, False),
    "mat_rhs_bnd_1": (partial(competition, "mat_rhs_bnd_1", 0.01), 6, False),
    "mat_rhs_bnd_obj_1": (partial(competition, "mat_rhs_bnd_obj_1", 0.01), 3, False),
    "commit12-exact": (partial(commitment, 12, 1e-4), 60, True),
    "obj_1": (partial(competition, "obj_1", 0.01), 30, True),
    "rhs_4": (partial(competition, "rhs_4", 0.01), 8, True),
    "rhs_obj_2": (partial(competition, "rhs_obj_2", 0.01), 8, True),
}
QUICK = {"commit4": (partial(commitment, 4, 0.02, 3, made_up_days), 3, True)}


def raw_loop(raw, stream, steps, to_beat=None):
    """Return the clock after each solve, and the objectives; None once it is far behind."""
    started, clock, objectives = perf_counter(), [], []
    for objective in raw(stream, steps):
        clock.append(perf_counter() - started)
        objectives.append(objective)
        if to_beat and len(clock) >= 3 and clock[-1] > 1.5 * to_beat[len(clock) - 1]:
            return None
    return (clock, np.array(objectives)) if len(clock) == len(steps) else None


def fastest_loop(stream, with_scip):
    """Return the seconds, objectives and name of the faster solver, and the seconds of HiGHS."""
    steps = changes(stream)
    clock, objectives = raw_loop(raw_highs, stream, steps)
    longest = max(4 * np.diff(clock, prepend=0).max(), 1.0)  # SCIP is given up beyond that.
    scip = with_scip and raw_loop(partial(raw_scip, seconds=longest), stream, steps, clock)
    if scip and scip[0][-1] < clock[-1]:
        return scip[0][-1], scip[1], "SCIP", clock[-1]
    return clock[-1], objectives, "HiGHS", clock[-1]


def pruned_loop(stream):
    pruner = sc.Pruner(stream.problem, gap=stream.gap)
    return [pruner.solve(values) for values in stream], pruner.backend


def wrong(solution, theirs, gap):
    """Whether an answer misses the gap, or claims a bound that the baseline's point breaks."""
    objective, slack = solution.objective, 1e-6 * abs(theirs)
    bound = solution.bound if solution.status in ("optimal", "approximate") else -inf
    return not (bound <= theirs + slack and objective - bound <= gap * abs(objective) + slack)


def run(options):
    if not (options.quick or DATA.is_dir()):
        print(f"\nSkipped: needs the data in {DATA}.")
        return
    scip = have("pyscipopt")
    pruned_loop(commitment(2, 0.1, 2, made_up_days))  # Loads the libraries.
    columns = "stream", "gap", "instances", "raw loop", "Pruner", "speed-up", "on HiGHS alone"
    table("MIPs whose numbers move by a lot: time a solve", *columns, "answers that differ")
    against_both = []
    for name, (make, count, with_scip) in (QUICK if options.quick else STREAMS).items():
        if not wanted(options, name):
            continue
        stream = make().first(count)
        raw, theirs, solver, highs = fastest_loop(stream, with_scip and scip)
        pruned, (ours, backend) = timed(pruned_loop, stream)
        against_both += [raw / pruned] * with_scip
        times = f"{duration(raw / count)} ({solver})", f"{duration(pruned / count)} ({backend})"
        differ = sum(wrong(*pair, stream.gap) for pair in zip(ours, theirs, strict=True))
        row(
            name,
            f"{stream.gap:.2%}",
            count,
            *times,
            ratio(raw / pruned),
            ratio(highs / pruned),
            differ,
        )
    if against_both:
        mean = ratio(geometric_mean(against_both))
        row(f"geometric mean of the last {len(against_both)}", "", "", "", "", mean, "", "")
