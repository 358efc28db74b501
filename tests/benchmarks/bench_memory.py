"""Resident memory over a long stream whose costs drift without end."""

from pathlib import Path

import numpy as np
from report import load_lp_kernels, row, table

import secateur as sc
from secateur import generate

STATUS = Path("/proc/self/status")


def resident_megabytes():
    line = next(line for line in STATUS.read_text().splitlines() if line.startswith("VmRSS"))
    return int(line.split()[1]) / 1024


def run(options):
    if not STATUS.exists():
        print("\nSkipped: memory is read from /proc.")
        return
    load_lp_kernels()  # Or they would show as growth.
    marks = (10, 20) if options.quick else (1_000, 10_000, 50_000, 100_000)
    table("Resident memory (and kept elements) after so many solves", "Problem", *map(str, marks))
    problems = {"dense 2000x10": generate.dense_lp(2000, 10), "grid": generate.grid(30, 30, True)}
    for name, problem in problems.items():
        random, pruner, cells = np.random.default_rng(0), sc.Pruner(problem), []
        walk = problem.parameter("cost").default
        for number in range(1, marks[-1] + 1):
            walk = 0.999 * walk + 0.03 * random.standard_normal(problem.size)
            pruner.solve(cost=np.exp(walk / 3) if name == "grid" else walk)
            if number in marks:
                cells.append(f"{resident_megabytes():.1f} MB ({pruner.stats.kept})")
        row(name, *cells)
