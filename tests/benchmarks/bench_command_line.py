"""`secateur solve` on ever longer tables, against a script that loops over a warm HiGHS."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from report import duration, ratio, row, table, timed, wanted

import secateur as sc
from secateur import generate

#: What a user would write instead. Like the command, it writes several rows at a time.
SCRIPT = """
import csv, sys, highspy, numpy as np
highs = highspy.Highs()
highs.silent()
for option in (("threads", 1), ("presolve", "off"), ("simplex_strategy", 4)):
    highs.setOptionValue(*option)
highs.readModel(sys.argv[1])
names = {name: index for index, name in enumerate(highs.getLp().col_names_)}
with open(sys.argv[2]) as table, open(sys.argv[3], "w", newline="") as out:
    rows, writer = csv.reader(table), csv.writer(out)
    columns = np.array([names[name] for name in next(rows)], np.int32)
    writer.writerow(["status", "objective", *names])
    for cells in rows:
        highs.changeColsCost(len(columns), columns, np.array(cells, float))
        highs.run()
        status = highs.modelStatusToString(highs.getModelStatus())
        writer.writerow([status, highs.getObjectiveValue(), *highs.getSolution().col_value])
"""


def peak_megabytes(*arguments):
    """Run Python. A small process starts it, as a child's peak counts its parent's memory."""
    watcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stderr=-3); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = subprocess.check_output([sys.executable, "-Sc", watcher, sys.executable, *arguments])
    return int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def run(options):
    if os.name != "posix":
        print("\nSkipped: needs a Unix, to read peak memory.")
        return
    table(
        "secateur solve, from start to exit",
        *("Model", "Scenarios", "Peak memory", "secateur solve", "HiGHS script", "Speed-up"),
    )
    cases = [("small", 10, 3, 10_000), ("small", 10, 3, 100_000), ("tall", 5000, 20, 4000)]
    cases.append(("wide", 30, 50_000, 128))
    if "million" in options.only:
        cases.append(("million", 10, 3, 1_000_000))
    with tempfile.TemporaryDirectory() as folder:
        model, costs, ours, theirs = (Path(folder, n) for n in ("m.mps", "c.csv", "a.csv", "b.csv"))
        for name, rows, columns, count in cases:
            if not wanted(options, name):
                continue
            if options.quick:
                rows, columns, count = min(rows, 100), min(columns, 200), count // 1000 + 2
            make = generate.crew_pairing if name == "wide" else generate.dense_lp
            problem = make(rows, columns)
            sc.Solver(problem).relaxation().write(model)
            rows, columns = problem.A.shape
            noise = np.random.default_rng(0).normal(1, 0.02, (count, columns))
            header = ",".join(problem.names)
            np.savetxt(
                costs, problem.defaults.cost * noise, "%.6f", ",", header=header, comments=""
            )
            command = "-m", "secateur", "solve", model, costs, "--out", ours
            seconds, peak = timed(peak_megabytes, *command)
            baseline, _ = timed(peak_megabytes, "-c", SCRIPT, model, costs, theirs)
            found = (np.loadtxt(p, delimiter=",", skiprows=1, usecols=1) for p in (ours, theirs))
            np.testing.assert_allclose(*found, rtol=1e-6)
            times = duration(seconds), duration(baseline), ratio(baseline / seconds)
            row(f"{rows:,} x {columns:,}", f"{count:,}", f"{peak:.0f} MB", *times)
