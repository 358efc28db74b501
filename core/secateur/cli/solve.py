"""Solve a model once for each row of a table."""

import argparse
import hashlib
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from ..archive import fingerprint
from ..problems.base import Problem
from ..problems.path import ShortestPath
from ..pruning.pruner import Pruner
from ..solution import Solution
from . import model, tables
from .journal import Journal, side_files
from .predictor import PredictedScenarios, Predictor
from .scenarios import Scenarios

#: About how many numbers are held at a time, as parameters or as decisions.
LOCAL_NUMBERS, CLUSTER_NUMBERS = 2**18, 2**23
#: A cluster's batches grow until they take about this long. A kill loses the one under way.
BATCH_SECONDS = 2.0

#: A scenario's id, if the table has them, and its solution.
Answer = tuple[str | None, Solution]
AnyScenarios = Scenarios | PredictedScenarios


def configure(parser: argparse.ArgumentParser) -> None:
    model.add_arguments(parser)
    model.add_scheduler(parser)
    parser.add_argument(
        "scenarios", type=Path, help=".csv, .parquet or .xlsx: a column per number that changes"
    )
    parser.add_argument("--out", type=Path, required=True, help=".csv, .parquet or .xlsx to write")
    parser.add_argument(
        "--predictor", type=Path, metavar="FILE", help="from `train`; the table then holds features"
    )
    tables.add_arguments(parser)
    unfinished = parser.add_mutually_exclusive_group()
    unfinished.add_argument("--resume", action="store_true", help="go on with a stopped run")
    unfinished.add_argument("--restart", action="store_true", help="discard a stopped run's rows")
    parser.add_argument(
        "--learned", type=Path, metavar="FILE", help="start from this saved pruner, and update it"
    )


def run(options: argparse.Namespace) -> None:
    from tqdm import tqdm

    out = options.out.resolve() if options.out.is_symlink() else options.out
    inputs = [Path(options.model).expanduser(), options.scenarios, options.predictor]
    tables.check_outputs([options.learned, out, *side_files(out)], inputs)
    problem = model.problem_from(options)
    scenarios = _scenarios(options, problem)
    total = scenarios.check()
    header, texts = _layout(problem, scenarios.table.id_column)
    tables.check_writable(out, len(header), total)
    journal = Journal(out, header, texts, _job(options, problem, scenarios))
    with model.connected(options) as client:
        pruner = _pruner(options, problem, client)
        journal.open(options.resume, options.restart)
        with closing(journal):
            done = journal.statuses.total()
            solved = _solved_here if client is None else partial(_solved_on, client)
            rows = solved(pruner, scenarios, done)
            for id, solution in tqdm(
                rows, initial=done, total=total, unit=" scenarios", delay=1, disable=None
            ):
                cells = _cells(problem, solution)
                journal.add(cells if id is None else [id, *cells])
            journal.finish()
        if options.learned:
            pruner.save(options.learned)
        counts = ", ".join(f"{count:,} {status}" for status, count in journal.statuses.items())
        print(f"{options.out}: {counts or 'no scenarios'}\n{pruner.stats}", file=sys.stderr)


def _scenarios(options: argparse.Namespace, problem: Problem) -> AnyScenarios:
    reading = tables.options_from(options)
    if options.predictor is None:
        return Scenarios(options.scenarios, problem, **reading)
    predictor = Predictor.load(options.predictor, problem)
    return PredictedScenarios(options.scenarios, problem, predictor, **reading)


def _job(options: argparse.Namespace, problem: Problem, scenarios: AnyScenarios) -> dict[str, Any]:
    def digest(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return {
        "model": [digest(Path(options.model).expanduser()), fingerprint(problem)],
        "table": [digest(options.scenarios), scenarios.table.id_column],
        "predictor": options.predictor and digest(options.predictor),
        "sheet": options.sheet,
        "decimal mark": options.decimal,
        "time limit": options.time_limit,
        "gap": options.gap,
    }


def _pruner(options: argparse.Namespace, problem: Problem, client: Any) -> Pruner:
    arguments = model.solver_arguments(options) | {"client": client}
    if options.learned and options.learned.exists():
        return Pruner.load(options.learned, problem, certify=True, **arguments)
    return Pruner(problem, **arguments)


def _solved_here(pruner: Pruner, scenarios: AnyScenarios, skip: int) -> Iterator[Answer]:
    """Solve one row at a time, so that each is kept before the next begins."""
    most = LOCAL_NUMBERS // scenarios.instance_size
    for chunk in scenarios.table.chunks(min(most, 4096), skip):
        values = scenarios.values(chunk.numbers)
        for row, id in enumerate(chunk.ids or [None] * len(chunk.rows)):
            yield id, pruner.solve({name: array[row] for name, array in values.items()})


def _solved_on(client: Any, pruner: Pruner, scenarios: AnyScenarios, skip: int) -> Iterator[Answer]:
    """Solve in batches, which grow while they are quick and fit in memory."""
    most = CLUSTER_NUMBERS // (scenarios.instance_size + pruner.problem.size)
    size = 4 * max(sum(client.nthreads().values()), 1)
    rows = (
        row
        for chunk in scenarios.table.chunks(skip=skip)
        for row in zip(chunk.ids or repeat(None), chunk.numbers, strict=False)
    )
    while block := list(islice(rows, size)):
        ids, numbers = zip(*block, strict=True)
        started = perf_counter()
        batch = pruner.solve_batch(scenarios.values(np.array(numbers)))
        if perf_counter() - started < BATCH_SECONDS and 2 * size <= min(most, 2**15):
            size *= 2
        yield from zip(ids, batch, strict=True)


def _layout(problem: Problem, id_column: str | None) -> tuple[list[str], list[int]]:
    """Return the headings of the results, and the positions of those that hold text."""
    is_route = isinstance(problem, ShortestPath)
    own = ["status", "objective", *(["route", "edges"] if is_route else [])]
    if id_column is not None:
        own.insert(0, "id" if id_column in own else id_column)
    texts = [position for position, heading in enumerate(own) if heading != "objective"]
    names = [] if is_route else [f"x:{name}" if name in own else name for name in problem.names]
    return [*own, *names], texts


def _cells(problem: Problem, solution: Solution) -> list[Any]:
    is_route = isinstance(problem, ShortestPath)
    if not solution.has_x:
        return [solution.status, "", *[""] * (2 if is_route else problem.size)]
    if is_route:
        decision = [" ".join(map(str, items)) for items in (solution.route, solution.edges)]
    else:
        # Spelling numbers is most of the cost of a wide row, and most of them are zero.
        decision, x = ["0.0"] * problem.size, solution.x
        (used,) = x.nonzero()
        for position, value in zip(used.tolist(), x[used].tolist(), strict=True):
            decision[position] = value
    return [solution.status, float(solution.objective) + 0.0, *decision]
