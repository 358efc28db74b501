"""A batch on two Dask workers, against the same solver in one process. Target: 1.7x."""

import numpy as np
from report import duration, have, load_lp_kernels, ratio, row, table, timed, wanted

import secateur as sc
from secateur import generate


def cases(quick):
    """Name, problem, kind of solver and its arguments, instances, and batches to split them in."""
    lp, small = generate.auction(*(20, 30) if quick else (200, 400)), generate.auction(40, 60)
    mip = sc.LinearProblem(small.defaults.cost, small.A, -np.inf, 1, 0, 1, True, "max")
    count = 8 if quick else 192
    yield "LP", lp, sc.Solver, {}, count, 1
    yield "pruned LP", lp, sc.Pruner, {}, count, 1
    yield "MIP", mip, sc.Solver, {}, count, 1
    yield "as in training", lp, sc.Pruner, {"timed": False}, count, max(count // 32, 1)


def run(options):
    if not have("distributed"):
        return
    from distributed import Client, LocalCluster

    table(
        "Batches on two workers (sending the problem and learning included, start-up not)",
        *("Case", "Batches", "Per solve, one process", "Per solve, two workers", "Speed-up"),
    )
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=quiet
        ) as cluster,
        Client(cluster) as client,
    ):
        load_lp_kernels()
        client.run(load_lp_kernels)
        for name, problem, kind, arguments, count, batches in cases(options.quick):
            if not wanted(options, name):
                continue
            noise = np.random.default_rng(0).uniform(0.7, 1.3, (count, problem.size))
            costs = np.split(problem.defaults.cost * noise, batches)
            seconds, answers = [], []
            for where in (None, client):
                # Each process imports its libraries, off the clock.
                solve_all(kind, problem, arguments, where, [costs[0][:8]])
                took, objectives = timed(solve_all, kind, problem, arguments, where, costs)
                seconds.append(took / count)
                answers.append(objectives)
            np.testing.assert_allclose(*answers, rtol=1e-6)
            shape = f"{batches} of {count // batches}"
            row(name, shape, *map(duration, seconds), ratio(seconds[0] / seconds[1]))


def solve_all(kind, problem, arguments, client, costs):
    solver = kind(problem, client=client, **arguments)
    return np.concatenate([solver.solve_batch(cost=batch).objective for batch in costs])
