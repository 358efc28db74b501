"""A second look at optima of an LP with heavy rows.

HiGHS lets every dual have the wrong sign by the same amount. All of a heavy row's duals may be
smaller than that, and then a warm start stays at a vertex that is far from the best.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

import secateur as sc
from secateur import Status
from secateur.problems.linear import LinearData

from .model import Model, floats
from .optimality import HEAVY, ROUNDING, TOLERANCE
from .sparse import Lines, norms

_OPTION, _STRICTEST = "dual_feasibility_tolerance", 1e-10
#: An error that is still this large at HiGHS's strictest is no rounding error.
HOPELESS = 1e-3


class HeavyRows:
    """Weighs the duals of a solved model as the pruner's proof does."""

    def __init__(self, problem: sc.LinearProblem, options: Mapping[str, Any]) -> None:
        self._weights = norms(Lines.of(problem.A)) / HEAVY
        self._heaviest = float(self._weights.max(initial=0.0))
        #: False also if the user has chosen how accurate HiGHS is.
        self.matter = self._heaviest > 1 and options.keys().isdisjoint((_OPTION, "solver"))

    def mislead(self, model: Model, data: LinearData, tolerance: float = TOLERANCE) -> bool:
        """Whether leaving some row's side would gain more than `tolerance`, weighted."""
        if model.highs.getInfoValue("max_dual_infeasibility")[1] * self._heaviest <= tolerance:
            return False
        found = model.highs.getSolution()
        value, dual = floats(found.row_value), floats(found.row_dual)
        room = np.where(dual > 0, value - data.row_lower, data.row_upper - value)
        free = room > TOLERANCE + ROUNDING * np.abs(value)
        return bool((free & (np.abs(dual) * self._weights > tolerance)).any())

    def solve_strictly(self, model: Model, data: LinearData, time_limit: float) -> Status:
        """Solve again from nothing, as accurately as HiGHS can."""
        usual = model.highs.getOptionValue(_OPTION)[1]
        model.set_option(_OPTION, _STRICTEST)
        model.highs.clearSolver()
        status = model.run(time_limit)
        if status is Status.OPTIMAL and self.mislead(model, data, HOPELESS):
            status = Status.FAILED
        model.set_option(_OPTION, usual)
        return status
