"""Each kind of problem through each interface, at a usual size and at ten times that."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from report import duration, have, load_lp_kernels, ratio, row, table, timed, wanted

import secateur as sc
from secateur import generate

RAW_LP = """
import highspy
from scipy import sparse

A, highs = sparse.csr_array([[1.0, 1.0], [1.0, 3.0]]), highspy.Highs()
highs.setOptionValue("output_flag", False)
highs.addCols(2, [-3, -2], [0, 0], [3, 3], 0, [], [], [])
highs.addRows(2, [-highspy.kHighsInf] * 2, [4, 9], A.nnz, A.indptr[:-1], A.indices, A.data)
highs.run()
assert abs(highs.getObjectiveValue() + 11) < 1e-9
"""
SMALL_LP = """
import secateur as sc

problem = sc.LinearProblem([-3, -2], [[1, 1], [1, 3]], row_upper=[4, 9], upper=3)
assert abs(sc.{}(problem).solve().objective + 11) < 1e-9
"""
SMALL_ROUTE = "from secateur import Pruner, generate; Pruner(generate.grid(3, 3)).solve()"


def coverage(items):
    random = np.random.default_rng(0)
    return sc.Coverage(random.random((items, 200)) ** 30, 10, random.uniform(1, 2, 200))


def portfolio(assets):
    random = np.random.default_rng(0)
    factors = random.normal(size=(assets, 10))
    risk = factors @ factors.T / 10 + np.eye(assets)
    return sc.QuadraticProblem(risk, -random.lognormal(0, 0.3, assets), np.ones((1, assets)), 1, 1)


def cases(quick):
    """Map a name to a maker, its two sizes, and the parameter that moves."""
    found = {
        "transport LP": (lambda n: generate.transport(n, n), (25, 79), "cost"),
        "wide LP": (partial(generate.crew_pairing, 30), (5_000, 50_000), "cost"),
        "tall LP": (lambda n: generate.dense_lp(n, 20), (5_000, 50_000), "cost"),
        "portfolio QP": (portfolio, (100, 1_000), "cost"),
        "route": (lambda n: generate.grid(n, n, two_way=True), (40, 126), "cost"),
        "knapsack": (lambda n: generate.knapsack(n, 1), (50, 500), "cost"),
        "matching": (generate.matching, (20, 63), "cost"),
        "MIP": (generate.diverse_matching, (8, 25), "cost"),
        "tour": (generate.tour, (15, 47), "cost"),
        "coverage": (coverage, (500, 5_000), "weights"),
    }
    return {"route": (found["route"][0], (3,), "cost")} if quick else found


def singly(kind, problem, name, stream):
    solver = kind(problem)
    return [solver.solve({name: values}).objective for values in stream]


def in_a_batch(problem, name, stream):
    return sc.Pruner(problem).solve_batch({name: stream}).objective


def through_torch(problem, name, stream):
    import torch

    from secateur import learn

    layer, decisions = learn.NegativeIdentityLayer(problem, target=name), []
    for values in torch.from_numpy(stream).split(32):
        decisions.append(layer(values.requires_grad_()))
        decisions[-1].sum().backward()
    pairs = zip((x for part in decisions for x in part.detach().numpy()), stream, strict=True)
    return lambda: [problem.objective(x, problem.instance({name: v})) for x, v in pairs]


def from_the_command_line(problem, stream):
    """Return the seconds from start to exit and the objectives, for an LP, a QP or a route."""
    with tempfile.TemporaryDirectory() as folder:
        costs, out, ends = Path(folder, "c.csv"), Path(folder, "o.csv"), []
        if isinstance(problem, sc.ShortestPath):
            model, arcs = Path(folder, "m.gr"), [(a + 1, b + 1) for a, b in problem.edges]
            lines = [f"p sp {len(problem.nodes)} {len(arcs)}", *(f"a {a} {b} 1" for a, b in arcs)]
            model.write_text("\n".join(lines))
            names = [f"{a}->{b}" for a, b in arcs]
            ends = ["--source", "1", "--target", str(len(problem.nodes))]
        else:
            model, names = Path(folder, "m.mps"), problem.names
            sc.Solver(problem).relaxation().write(model)
        np.savetxt(costs, stream, "%.10g", ",", header=",".join(names), comments="")
        seconds = python("-m", "secateur", "solve", model, costs, "--out", out, *ends)
        return seconds, np.loadtxt(out, delimiter=",", skiprows=1, usecols=1)


def python(*arguments, **environment):
    run = partial(subprocess.run, check=True, capture_output=True, env=os.environ | environment)
    return timed(run, [sys.executable, *arguments])[0]


def start_up(quick):
    """Time whole processes. As after pip's install, both sides have their bytecode."""
    columns = "Script", "Kernels cached", "Just after an install"
    table("Import and one small solve. Target for an LP: 0.7x highspy's speed", *columns)
    runs = 1 if quick else 7
    with tempfile.TemporaryDirectory() as folder:
        bytecode = {} if quick else {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}

        def best(code, runs, cached):
            """The first of the runs with a cache fills it."""
            caches = (folder if cached else tempfile.mkdtemp(dir=folder) for _ in range(runs))
            return min(python("-c", code, NUMBA_CACHE_DIR=cache, **bytecode) for cache in caches)

        raw = best(RAW_LP, runs, True)
        row("An LP, by highspy and scipy.sparse", duration(raw), duration(raw))
        for kind in ["Pruner"] if quick else ["Solver", "Pruner"]:
            seconds = (best(SMALL_LP.format(kind), runs, cached) for cached in (True, False))
            row(f"An LP, by `{kind}`", *(f"{duration(own)}, {ratio(raw / own)}" for own in seconds))
        if not quick:
            seconds = best(SMALL_ROUTE, 3, True), best(SMALL_ROUTE, 1, False)
            row("A route, by `Pruner`", *map(duration, seconds))


def run(options):
    if wanted(options, "start-up"):
        start_up(options.quick)
    if options.only == ["start-up"] or not have("torch"):
        return
    load_lp_kernels()
    count = 8 if options.quick else 128
    columns = "size", "Solver", "Pruner", "Pruner, batch", "torch layer", "command, whole run"
    table(f"Time an instance over {count}, numbers moved 2%", "Problem", *columns)
    for title, (make, sizes, name) in cases(options.quick).items():
        for problem in map(make, sizes if wanted(options, title) else ()):
            usual = problem.parameter(name).default
            stream = usual * np.random.default_rng(7).normal(1, 0.02, (count, len(usual)))
            ways = [
                partial(singly, sc.Solver),
                partial(singly, sc.Pruner),
                in_a_batch,
                through_torch,
            ]
            through_torch(problem, name, stream[:2])  # These two load the kernels.
            in_a_batch(problem, name, stream[:1].repeat(min(count, 40), axis=0))
            results = [timed(way, problem, name, stream) for way in ways]
            cells = [duration(seconds / count) for seconds, _ in results]
            if title.endswith(("LP", "QP", "route")):
                results.append(from_the_command_line(problem, stream))
            for _, found in results:
                np.testing.assert_allclose(
                    found() if callable(found) else found, results[0][1], 1e-6
                )
            size = max(problem.A.shape) if title == "tall LP" else problem.size
            row(title, f"{size:,}", *cells, duration(results[4][0]) if results[4:] else "")
