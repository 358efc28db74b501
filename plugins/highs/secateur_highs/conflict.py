"""Why an LP is infeasible: an irreducible set of rows and bounds that cannot all hold."""

from functools import cache
from typing import Any

import highspy

import secateur as sc
from secateur.problems.linear import LinearData
from secateur.problems.parameters import Values
from secateur.toolkit.duals import snapshot

from .accuracy import STRICTEST
from .model import model_for
from .scaled import ScaledLp

#: Find an infeasible set by an elastic LP, then make it irreducible. The default finds none.
IIS_STRATEGY = 6
_UNINVOLVED = int(highspy.IisBoundStatus.kIisBoundStatusFree)


def conflict_details(problem: sc.LinearProblem, values: Values) -> dict[str, Any]:
    """Return lazy `conflict` and `conflicting_bounds`, which no later solve can change."""
    own = snapshot(problem, problem.data(values))
    find = cache(lambda: _conflict(problem, own))
    return {
        "conflict": lambda: _named(find()[0], problem.row_names),
        "conflicting_bounds": lambda: _named(find()[1], problem.names),
    }


def _named(places: list[int], names: Any) -> list[str]:
    return [names[place] for place in sorted(places)]


def _conflict(problem: sc.LinearProblem, data: LinearData) -> tuple[list[int], list[int]]:
    lp = ScaledLp(problem, fold=False)
    model = model_for(
        lp, {"iis_strategy": IIS_STRATEGY, "primal_feasibility_tolerance": STRICTEST}, {}
    )
    model.load_limited(lp.A, lp.stacked(data))
    model.run(float("inf"))
    iis = model.highs.getIis()[1]
    bounds = zip(iis.col_index_, iis.col_bound_, strict=True)
    columns = [column for column, bound in bounds if int(bound) > _UNINVOLVED]
    if not (iis.row_index_ or columns):
        raise sc.NoSolutionError("HiGHS could not isolate the conflict of this infeasible LP")
    return iis.row_index_, columns
