"""Searching an instance that has big Ms, without leaning on a solver's tolerances.

Lowering an M only rules points out. So a search with modest Ms finds a feasible point, and nearly
always the best. Its cost bounds the variables, and so the Ms that a better point could need. If
those are larger, a second search gives the proof.
"""

from collections.abc import Callable

import numpy as np

from ...arrays import Floats
from ...contracts.solution import Status
from .engine import SOLVED, Engine, Goal
from .region import BIG, Region
from .runs import CAREFUL, STRICT, Care, Outcome
from .scaled import Scaled
from .steps import ONE_PIECE, Stepped
from .switches import Switches

#: An optimum is confirmed with the Ms that suffice if they are smaller by this factor.
MUCH_LESS = 16

NewEngine = Callable[[Region, Scaled, Care], Engine]


def search_with_big_ms(
    region: Region,
    goal: Goal,
    start: Floats | None,
    engine: NewEngine,
) -> Outcome:
    """Return what `Engine.solve` would, if solvers had no tolerances."""
    switches = Switches(region)
    cost = None if goal.cost is None else region.problem.sign * goal.cost

    def search(M: Floats) -> Outcome:
        form, largest = Stepped(switches, M), M.max(initial=0.0)
        usable = start if start is not None and switches.admit(start, M) else None
        for care in (STRICT, CAREFUL) if BIG < largest <= ONE_PIECE else (CAREFUL, STRICT):
            care = care._replace(presolve=bool(largest <= ONE_PIECE))
            outcome = engine(region, form, care).solve(goal, usable)
            if outcome.status is not Status.FAILED:
                break
        return outcome

    def improves(x: Floats | None) -> bool:
        return x is not None and (start is None or cost is None or float(cost @ (x - start)) < 0)

    enough = switches.sufficient(cost, start)
    modest = np.minimum(enough, switches.capped(BIG))
    if (modest < enough).any() and improves((trial := search(modest)).x):
        start, enough = trial.x, switches.sufficient(cost, trial.x)
        if cost is None:
            return trial
        if (enough <= modest).all():
            if trial.status is not Status.OPTIMAL or MUCH_LESS * enough.max() > modest.max():
                return trial
            check = search(enough)  # Even a modest M now and then makes a solver's cut invalid.
            return check if check.status in SOLVED and improves(check.x) else trial
    outcome = search(enough)
    if outcome.status is Status.FAILED and (enough < switches.M).any():
        outcome = search(switches.M)
    if outcome.status is Status.INFEASIBLE and start is not None:
        return Outcome(Status.FAILED)
    if outcome.status in (*SOLVED, Status.LIMIT) and not improves(outcome.x):
        return outcome._replace(x=start)
    return outcome
