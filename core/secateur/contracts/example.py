"""An instance whose answer is known."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ..arrays import Floats
from ..problems.base import Problem
from ..problems.parameters import Values


@dataclass(frozen=True, eq=False)
class Example:
    """One instance with its answer. Examples that share a problem are also solved in sequence.

    Attributes:
        name: What failures call this case.
        problem: What to solve.
        given: The parameters, as `solve` takes them.
        status: "optimal", "infeasible" or "unbounded".
        objective: The optimal value, if the status is "optimal".
        x: The optimal decision, only if there is no other.
        worst: The poorest objective that an `approximate` answer may have, if there is a bound.
        feasible: Tells whether a decision is allowed. Linear problems need none.
        points: Feasible decisions, one per row. No cut may remove one, and no smoothed
            solution may improve by moving towards one.
        source: What `secateur_load` turns into this problem: an object, or a function that takes
            an empty folder, writes a file there and returns its path.
        options: The options to load it with.
    """

    name: str
    problem: Problem
    given: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    status: str = "optimal"
    objective: float | None = None
    x: Any = None
    worst: float | None = None
    feasible: Callable[[Floats], bool] | None = None
    points: Any = None
    source: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def values(self) -> Values:
        """The instance, as hooks receive it."""
        return self.problem.instance(self.given)
