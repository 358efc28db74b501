"""HiGHS backend: LPs with certified pruning, MIPs, and .mps and .lp files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import secateur as sc
from secateur.arrays import Floats, Indices
from secateur.loading import file_format
from secateur.problems.parameters import Values

if TYPE_CHECKING:
    from .state import LpState

sc.require("highspy")

SECATEUR_READS = SECATEUR_WRITES = (".mps", ".qps", ".lp")


def __getattr__(name: str) -> Any:
    """Give other plugins `Model`, without importing highspy until one asks."""
    if name != "Model":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .model import Model

    return Model


#: A problem is lopsided when it has this many times more rows than columns, or the reverse.
LOPSIDED = 10
LOPSIDED_MIN_SIZE = 500
#: So is one with this many rows, and for each column: a full solve would take long.
MANY_ROWS, ROWS_PER_COLUMN = 10_000, 4
#: The bases that memories hold. A new column rests at its lower bound, and a new row is basic.
BASES = {"basis": {"columns": 1, "rows": 0}, "start": {"columns": 0, "rows": 1}}


def is_lopsided(rows: int, columns: int) -> bool:
    tall = rows >= max(MANY_ROWS, ROWS_PER_COLUMN * columns)
    return tall or max(rows, columns) >= max(LOPSIDED * min(rows, columns), LOPSIDED_MIN_SIZE)


@sc.hookimpl
def secateur_load(source: object, options: Mapping[str, Any]) -> sc.Problem | None:
    if file_format(source) not in SECATEUR_READS:
        return None
    if options:
        raise ValueError(f"a model file takes no {', '.join(options)}")
    from .files import read

    return read(source)


@sc.hookimpl
def secateur_write(problem: sc.Problem, path: Path) -> bool | None:
    if not isinstance(problem, sc.LinearProblem | sc.QuadraticProblem):
        return None
    if file_format(path) not in SECATEUR_WRITES:
        return None
    from .files import write

    write(problem, path)
    return True


@sc.hookimpl
def secateur_open(problem: sc.Problem, settings: sc.Settings) -> sc.Offer | None:
    if not isinstance(problem, sc.LinearProblem):
        return None
    lopsided = is_lopsided(*problem.A.shape)
    integer = problem.integer.any()
    # The published algorithm prunes by rows alone. Core derives that, and the pruning of MIPs.
    prunes = settings.pruning and settings.certify and not integer

    def start() -> Any:
        if integer:
            from .integer import search

            return search(problem, settings)
        from .state import LpState

        return LpState(problem, settings)

    return sc.Offer(
        20,
        "HiGHS solves any linear or mixed-integer problem",
        start,
        universe=sum(problem.A.shape) if prunes else None,
        elements="columns and rows",
        work="weighted iterations and nodes" if integer else "simplex iterations",
        outlook=sc.Outlook.PAYS if lopsided else sc.Outlook.MAY_PAY,
        effort=(lambda state: state.full.meter.spent) if prunes else None,
        ready=(lambda state, *spent: state.ready(*spent)) if prunes else None,
        axes=("columns", "rows"),
        arrays={} if integer else BASES,
        competes=bool(integer) and not settings.options,
    )


@sc.hookimpl
def secateur_follow(problem: sc.LinearProblem, state: Any, change: sc.Change) -> bool:
    if follows := hasattr(state, "full"):  # A search starts anew, from its earlier solutions.
        state.follow(problem, change)
    return follows


@sc.hookimpl
def secateur_solve(
    state: Any, values: Values, memory: sc.Memory | None, time_limit: float
) -> sc.Solution:
    return state.solve(values, memory, time_limit)


@sc.hookimpl
def secateur_solve_restricted(
    state: "LpState", values: Values, memory: sc.Memory, time_limit: float
) -> sc.Solution:
    return state.pruning.solve(values, memory, time_limit)


@sc.hookimpl
def secateur_extract(state: "LpState", solution: sc.Solution, memory: sc.Memory) -> Indices:
    return state.pruning.extract(solution, memory)


@sc.hookimpl
def secateur_certify(
    state: "LpState", values: Values, solution: sc.Solution, memory: sc.Memory, time_limit: float
) -> sc.Solution | Indices:
    return state.pruning.certify(values, solution, memory, time_limit)


@sc.hookimpl
def secateur_screen_batch(
    state: "LpState",
    instances: sc.Instances,
    memory: sc.Memory,
    out: Floats,
    solve: Callable[[int], None],
) -> sc.Batch | None:
    return state.pruning.screen(instances, memory, out, solve)
