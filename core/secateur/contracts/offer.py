"""What a solver asks of a backend when it opens one, and what the backend answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from .shared import Shared


@dataclass(frozen=True)
class Settings:
    """What the user asked of a solver.

    Attributes:
        gap: The relative gap at which a search may stop, with status `approximate`.
        options: The backend's own options. Raise ValueError on those that you do not know.
        variant: What follows the colon in `backend="NAME:VARIANT"`.
        pruning: Whether a `Pruner` asks, so that the pruning hooks may be called.
        certify: False for the published algorithm, whose answers are not checked.
        timed: Whether the backend may tune itself by the clock. Otherwise it must repeat exactly.
        fixing: Whether reduced costs will serve to fix integers. Those of dual simplex fix more.
        plugins: The `Plugins` that the solver chooses from, should this backend need another.
        shared: What a `toolkit.mip.Search` has in common with the solver's other backends.
    """

    gap: float = 0.0
    options: Mapping[str, Any] = field(default_factory=dict)
    variant: str = ""
    pruning: bool = False
    certify: bool = True
    timed: bool = False
    fixing: bool = field(default=False, kw_only=True)
    plugins: Any = field(default=None, repr=False, compare=False)
    shared: Shared | None = field(default=None, repr=False, compare=False)


class Outlook(Enum):
    """What a backend expects of pruning one problem."""

    PAYS = auto()
    """Prune from the first instance, and compare with full solves only if it goes badly."""
    MAY_PAY = auto()
    """Begin with full solves, then prune for as long as that is faster."""
    NO_GAIN = auto()
    """A full solve is as cheap as a check would be."""


@dataclass(frozen=True)
class Offer:
    """A backend's answer to `secateur_open`.

    Attributes:
        score: The highest wins under `backend=None`. General solvers offer 10 to 30, and
            algorithms made for the problem 50 or more.
        reason: Why, in a few words; users read it as `solver.reason`.
        start: Builds the warm state. It is called only if the offer wins, so import heavy
            libraries here.
        universe: How many elements the plugin's pruning hooks choose from. None if they do not
            apply to this problem; core then prunes a linear problem by rows.
        elements: What those elements are, for `pruner.stats`.
        work: What `Solution.work` counts.
        outlook: Whether pruning is likely to pay.
        partial: Whether `secateur_solve` may return None for an instance that its algorithm does
            not cover. Core then hands that instance to the best backend that covers all.
        effort: Reads from the state what all its solves and proofs have cost so far, in any unit
            that repeats exactly. A pruner that may not use the clock judges by this whether
            pruning pays. Without it, it takes `Solution.work`, and a pruned solve's twice.
        ready: For pruning that is slow to load. It is told the state, and the instances and seconds
            that have gone on full solves since it was last asked, or are about to. Until it returns
            True, which is its moment to load, a pruner solves in full. Infinity means: load now.
        axes: What the universe consists of, end to end: "columns" (the entries of `x`), "rows",
            or both. Kept elements follow these to another problem; with none, they are dropped.
        arrays: The arrays of a memory whose last dimension runs along such axes. Each name has
            its axes in order, with the value for a new entry: `{"basis": {"columns": 1,
            "rows": 0}}`. Other arrays are dropped when rows or columns change, except for those
            of `secateur.incumbents`.
        reads: Structure that the solve hooks read from the instances that give it, such as a
            route's "source" and "target". Those instances are not pruned. For any other
            structure, core gives the backend another problem.
        competes: If the best offer says so, it only starts. The others that say so are tried
            now and then on the same instances, and one that proves faster takes over. They must
            read the same memories, leave pruning to core, and count work as `toolkit.mip` does.
    """

    score: float
    reason: str
    start: Callable[[], Any] = lambda: None
    universe: int | None = None
    elements: str = "elements"
    work: str = "steps"
    outlook: Outlook = Outlook.MAY_PAY
    partial: bool = False
    effort: Callable[[Any], float] | None = None
    ready: Callable[[Any, float, float], bool] | None = None
    axes: tuple[str, ...] = ("columns",)
    arrays: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    reads: frozenset[str] = frozenset()
    competes: bool = False
