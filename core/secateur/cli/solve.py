"""Solve a model once for each row of a table of costs."""

import argparse
import csv
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from ..problems.base import Problem
from ..problems.path import ShortestPath
from ..pruning.pruner import Pruner
from ..solution import Solution
from . import model
from .scenarios import Scenarios


def configure(parser: argparse.ArgumentParser) -> None:
    model.add_arguments(parser)
    parser.add_argument("scenarios", type=Path, help="a CSV file: a column per changing cost")
    parser.add_argument("--out", type=Path, required=True, help="the CSV file to write")


def run(options: argparse.Namespace) -> None:
    from tqdm import tqdm

    out: Path = options.out
    if out.exists() and any(out.samefile(path) for path in (options.model, options.scenarios)):
        raise ValueError(f"--out {out} would overwrite an input")
    problem = model.problem_from(options)
    scenarios = Scenarios(options.scenarios, problem.names)
    total = sum(1 for _ in scenarios)  # A bad cell should stop the run before it starts.
    pruner = Pruner(problem, **model.solver_arguments(options))
    cost = problem.parameter("cost").default.copy()
    statuses: Counter[str] = Counter()
    partial = out.with_name(out.name + ".partial")
    with partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        header = ["route", "edges"] if isinstance(problem, ShortestPath) else problem.names
        writer.writerow(["status", "objective", *map(_as_text, header)])
        for numbers in tqdm(scenarios, total=total, unit=" scenarios", delay=1, disable=None):
            cost[scenarios.variables] = numbers
            solution = pruner.solve(cost=cost)
            statuses[solution.status] += 1
            cells = _cells(problem, solution) if solution.has_x else [""] * (1 + len(header))
            writer.writerow([solution.status, *cells])
    os.replace(partial, out)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    print(f"{out}: {counts or 'no scenarios'}\n{pruner.stats}", file=sys.stderr)


def _cells(problem: Problem, solution: Solution) -> list[Any]:
    if not isinstance(problem, ShortestPath):
        return [solution.objective, *(solution.x + 0.0).tolist()]
    route, edges = (" ".join(map(str, items)) for items in (solution.route, solution.edges))
    return [solution.objective, _as_text(route), edges]


def _as_text(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
