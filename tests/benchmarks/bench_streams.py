"""Real streams of LPs, whose sides and bounds move by a lot, against a raw warm highspy loop.

The whole takes minutes, most of them the raw loops': `--first N` cuts each stream short.
`--only` takes the streams' names, and "ways-in".
"""

import os
import runpy
from functools import partial
from pathlib import Path

import numpy as np
from highs_loop import DUAL, PRIMAL
from report import (
    differing,
    duration,
    fastest,
    geometric_mean,
    have,
    load_lp_kernels,
    ratio,
    row,
    table,
    timed,
    wanted,
)

import secateur as sc
from support import DATA

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "german_grid.py"
GRIDS = {
    "germany": "germany585",
    "texas": "texas2000",
    "goc500": "pglib_500_goc",
    "pegase2869": "pglib_2869_pegase",
}
OUTAGE_HOURS = {"germany": 1000, "texas": 500}
SERIES = "obj_1", "bnd_1", "bnd_2", "rhs_obj_2"
QUICK = "germany", "germany-n1", "scigrid", "knockouts", "obj_1-lp", "ways-in"


def groups():
    """Map the title of each geometric mean to its streams' makers."""
    import mip_streams
    import real_streams as real

    def with_outages(name):
        return real.power_flow(GRIDS[name], outages=True).first(OUTAGE_HOURS[name])

    return {
        "the years of power flow": {n: partial(real.power_flow, file) for n, file in GRIDS.items()},
        "the outage studies": {f"{name}-n1": partial(with_outages, name) for name in OUTAGE_HOURS},
        None: {make.__name__: make for make in (real.scigrid, real.knockouts, real.variability)},
        "dispatch and the competition's LPs": {
            "dispatch": partial(mip_streams.commitment, 40, days=300),
            **{f"{name}-lp": partial(mip_streams.competition, name) for name in SERIES},
        },
    }


def singly(problem, instances):
    pruner, objectives = sc.Pruner(problem), []
    for given in instances:
        solution = pruner.solve(given)
        objectives.append(solution.objective if solution.has_x and len(solution.x) else np.nan)
    return objectives


def as_one_batch(problem, tables):
    batch = sc.Pruner(problem).solve_batch(tables)
    return np.where(np.isfinite(batch.x[:, 0]), batch.objective, np.nan)


def baseline(stream, lazy=False):
    """Return the seconds and objectives of the raw loop; if costs move, by the faster simplex."""
    from real_streams import moving_fields, raw_loop

    moving = moving_fields(stream)
    ways = (DUAL, PRIMAL) if "cost" in moving else (DUAL,)
    return fastest(
        partial(raw_loop, stream.problem, moving, lazy, simplex_strategy=w) for w in ways
    )


def race(name, stream):
    """Print a stream's row, and return its two speed-ups."""
    raw, truth = baseline(stream, lazy=name.endswith("-n1"))
    single, found = timed(singly, stream.problem, stream)
    before = os.times().system
    batched, at_once = timed(as_one_batch, stream.problem, stream.values)
    system = f"{min((os.times().system - before) / batched, 1):.0%}" if batched > 0.2 else ""
    size, count = "{:,} x {:,}".format(*stream.problem.A.shape), len(truth)
    times, gains = (duration(raw / count), duration(single / count)), (raw / single, raw / batched)
    differ = differing([found, at_once], truth)
    row(name, size, f"{count:,}", *times, *map(ratio, gains), system, differ)
    return gains


def ways_in(hours):
    from real_streams import moving_fields, power_flow, whole_arrays

    stream = power_flow(GRIDS["germany"]).first(hours)
    problem, moving = stream.problem, moving_fields(stream)
    plain = sc.LinearProblem(A=problem.A, **problem.defaults._asdict())
    ways = {
        "`with_parameters`": partial(singly, problem, stream),
        "Whole arrays": partial(singly, plain, whole_arrays(problem, moving)),
    }
    if have("pyomo", "matplotlib", "tqdm"):
        example = runpy.run_path(EXAMPLE)
        grid = dict(np.load(DATA / "power" / "germany585.npz"))
        model, given = example["power_flow"](grid), list(example["hours_of"](grid, hours))
        sc.load(model)  # Imports the reader.
        ways["Pyomo Params, `sc.load` included"] = lambda: singly(sc.load(model), given)
    raw, truth = baseline(stream)
    columns = "Way in", "Raw HiGHS", "Pruner", "Speed-up", "Answers that differ"
    table(f"The German grid's first {len(truth):,} hours: time a solve", *columns)
    for title, way in ways.items():
        seconds, found = timed(way)
        times = duration(raw / len(truth)), duration(seconds / len(truth))
        row(title, *times, ratio(raw / seconds), differing(found, truth))


def run(options):
    if not DATA.is_dir():
        print("\nSkipped: needs the data sets; set SECATEUR_DATA.")
        return
    if not have("pandas"):
        return
    load_lp_kernels()
    first = options.first or (4 if options.quick else None)

    def chosen(name):
        return name in QUICK if options.quick and not options.only else wanted(options, name)

    columns = "Rows x columns", "Solves", "Raw HiGHS", "Pruner", "Speed-up", "As one batch"
    notes = "Its system time", "Answers that differ"
    table("Real streams of LPs: time a solve", "Stream", *columns, *notes)
    for title, makers in groups().items():
        gains = [race(name, make().first(first)) for name, make in makers.items() if chosen(name)]
        if title and len(gains) == len(makers):
            means = (f"**{ratio(geometric_mean(way))}**" for way in zip(*gains, strict=True))
            row(f"Geometric mean of {title}", "", "", "", "", *means, "", "")
    if chosen("ways-in"):
        ways_in(first or 3000)
