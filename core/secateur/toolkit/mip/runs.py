"""What passes between a `Search` and the model that a backend keeps in its solver."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

from ...arrays import Floats
from ...contracts.solution import Status
from ...problems.linear import LinearData, LinearProblem


class Care(NamedTuple):
    """How carefully a model must be solved.

    Attributes:
        tolerance: The most by which rows and integrality may be missed, if the solver's own
            tolerance will not do.
        presolve: False if the model must be searched as it stands, since presolve would fold the
            steps of a big M back into one, or may have ruled out every point by mistake.
    """

    tolerance: float | None = None
    presolve: bool = True


#: About 1e-7 keeps an M of thousands from leaking. At 1e-9 solvers err more often.
USUAL, CAREFUL, STRICT = Care(), Care(2.0**-23), Care(1e-9)


class Run(NamedTuple):
    """One search that a model is asked for. It always minimises.

    Attributes:
        data: The numbers, whose limits do not cross. An array seen before is unchanged.
        seconds: The time limit: positive, and perhaps infinite.
        start: A feasible point to start from, if one is known.
        nodes: The most nodes to search, if limited.
        settings: Those of the `Tactic` to use.
        unit: With `offset`, it restates options such as a cutoff: the user's objective is
            `unit * (data.cost @ x + data.offset) + offset`. Zero for a run with another aim,
            to which none of the user's limits apply.
        offset: See `unit`.
        target: A point that costs no more than this, `data.offset` included, may end the search.
        gap: The relative gap to search to, if not the user's.
    """

    data: LinearData
    seconds: float
    start: Floats | None = None
    nodes: int | None = None
    settings: Any = None
    unit: float = 0.0
    offset: float = 0.0
    target: float = -inf
    gap: float | None = None


class Outcome(NamedTuple):
    """How a `Run` ended, as the solver tells it. The search checks it.

    Attributes:
        status: `OPTIMAL` for any gap that was met, and `UNBOUNDED` also for "unbounded or
            infeasible"; otherwise `INFEASIBLE`, `LIMIT` or `FAILED`.
        x: The best point found, if any.
        bound: The least objective that is not ruled out, `data.offset` included.
        nodes: The nodes searched.
        iterations: The simplex iterations made.
    """

    status: Status
    x: Floats | None = None
    bound: float = -inf
    nodes: int = 0
    iterations: int = 0


Model = Callable[[Run], Outcome]
OpenModel = Callable[[LinearProblem, Care], Model]
