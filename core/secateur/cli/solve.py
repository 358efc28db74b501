"""Solve a model once for each row of a table."""

import argparse
import gc
import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ..archive import fingerprint
from ..problems.base import Problem
from ..pruning.pruner import Pruner
from . import model, results, tables
from .batches import solved
from .journal import Journal, side_files
from .predictor import Predictor
from .scenarios import AnyScenarios, PredictedScenarios, Scenarios
from .tables.writing import check_outputs, check_writable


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
    out = options.out.resolve() if options.out.is_symlink() else options.out
    inputs = [Path(options.model).expanduser(), options.scenarios, options.predictor]
    check_outputs([options.learned, out, *side_files(out)], inputs)
    with _importing():
        problem = model.problem_from(options)
    scenarios = _scenarios(options, problem)
    total = scenarios.check()
    columns = results.columns(problem, scenarios.table.id_column)
    check_writable(out, len(columns.headings), total)
    journal = Journal(out, columns, _job(options, problem, scenarios))
    with model.connected(options) as client:
        with _importing():
            pruner = _pruner(options, problem, client)
        journal.open(options.resume, options.restart)
        with closing(journal):
            done = journal.statuses.total()
            pruner._engine.expect(total - done)
            with _progress(done, total) as advance:
                for ids, batch in solved(pruner, scenarios, done, client):
                    for cells in results.cells(problem, ids, batch):
                        journal.add(cells)
                    advance(len(batch))
            journal.finish()
        if options.learned:
            pruner.save(options.learned)
        counts = ", ".join(f"{count:,} {status}" for status, count in journal.statuses.items())
        print(f"{options.out}: {counts or 'no scenarios'}\n{pruner.stats}", file=sys.stderr)


def _scenarios(options: argparse.Namespace, problem: Problem) -> AnyScenarios:
    reading = tables.options_from(options)
    if options.predictor is None:
        return Scenarios.read(options.scenarios, problem, **reading)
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
    } | ({"order of dates": options.dates} if options.dates else {})


def _pruner(options: argparse.Namespace, problem: Problem, client: Any) -> Pruner:
    arguments = model.solver_arguments(options) | {"client": client}
    if options.learned and options.learned.exists():
        return Pruner.load(options.learned, problem, certify=True, **arguments)
    return Pruner(problem, **arguments)


@contextmanager
def _importing() -> Iterator[None]:
    """Pause the garbage collector, which would go through the solvers' modules again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # These two make all objects old, without a collection.
        gc.unfreeze()
        if was_enabled:
            gc.enable()


@contextmanager
def _progress(done: int, total: int) -> Iterator[Callable[[int], object]]:
    """Lend what advances a bar, which shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from tqdm import tqdm

    with tqdm(initial=done, total=total, unit=" scenarios", delay=1, miniters=1) as bar:
        yield bar.update
