"""Each kind of problem through each interface, at a usual size and at ten times that."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from report import duration, have, row, table, timed, wanted

import secateur as sc
from secateur import generate

FIRST_CALL = "from secateur import Pruner, generate; Pruner(generate.{}).solve()"


def coverage(items):
    random = np.random.default_rng(0)
    return sc.Coverage(random.random((items, 200)) ** 30, 10, random.uniform(1, 2, 200))


def cases(quick):
    """Map a name to a maker, its two sizes, and the parameter that moves."""
    found = {
        "transport LP": (lambda n: generate.transport(n, n), (25, 79), "cost"),
        "wide LP": (partial(generate.crew_pairing, 30), (5_000, 50_000), "cost"),
        "tall LP": (lambda n: generate.dense_lp(n, 20), (5_000, 50_000), "cost"),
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
    """Return the seconds from start to exit and the objectives, for an LP or a route."""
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
    table(
        "Starting up, beyond Python's own start", "What", "Time", "The first time after an install"
    )
    bare = min(python("-c", "pass") for _ in range(3))
    programs = {"import secateur": "import secateur"}
    if not quick:
        programs["The same, and a first LP"] = FIRST_CALL.format("auction(5, 5)")
        programs["The same, and a first route"] = FIRST_CALL.format("grid(3, 3)")
    for name, code in programs.items():
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (python("-c", code, NUMBA_CACHE_DIR=cache) - bare for _ in range(4))
        row(name, duration(min(later)), duration(first))


def run(options):
    if not have("torch"):
        return
    if wanted(options, "start-up"):
        start_up(options.quick)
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
            through_torch(problem, name, stream[:2])  # Loads the kernels.
            results = [timed(way, problem, name, stream) for way in ways]
            cells = [duration(seconds / count) for seconds, _ in results]
            if title.endswith(("LP", "route")):
                results.append(from_the_command_line(problem, stream))
            for _, found in results:
                np.testing.assert_allclose(
                    found() if callable(found) else found, results[0][1], 1e-6
                )
            size = max(problem.A.shape) if title == "tall LP" else problem.size
            row(title, f"{size:,}", *cells, duration(results[4][0]) if results[4:] else "")
