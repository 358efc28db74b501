"""Solves of a whole problem, on one SCIP model."""

from functools import partial
from typing import Any

import numpy as np
from pyscipopt import SCIP_PARAMSETTING, SCIP_STAGE

import secateur as sc
from secateur import Status
from secateur.arrays import HUGE, Floats
from secateur.problems.linear import LinearData
from secateur.toolkit.mip.search import STRICT_TOLERANCE, Outcome, Search
from secateur.toolkit.mip.tactics import Tactic

from .model import Model

_FAST, _OFF = SCIP_PARAMSETTING.FAST, SCIP_PARAMSETTING.OFF
_PLAIN_TREE = {
    "branching/pscost/priority": 10**6,
    "conflict/enable": False,
    "presolving/maxrestarts": 0,
    "misc/usesymmetry": 0,
}
_FEW_CUTS = {"separating/maxroundsroot": 5, "separating/maxrounds": 0}
#: Settings are (heuristics, cuts, further options). An iteration pays for the cuts that caused it.
TACTICS = (
    Tactic((_FAST, _FAST, {}), per_run=300, per_iteration=3.0),
    Tactic((_OFF, _FAST, {"presolving/maxrestarts": 0}), per_run=200, per_iteration=2.5),
    Tactic((_OFF, _FAST, _PLAIN_TREE | _FEW_CUTS), per_run=150, per_iteration=1.5),
    Tactic((_OFF, _OFF, _PLAIN_TREE), per_run=100, per_iteration=1.0),
)
#: SCIP solves a lone knapsack row by a table of items x capacity, deaf to limits and to Ctrl-C.
MAX_TABLE = 2**24
#: Beside a cost above this, SCIP's propagation of the objective cuts off optima.
HUGE_COST = 1e7
_PSEUDO_OBJECTIVE = "propagating/pseudoobj/freq"
_NODE_LIMIT = "limits/totalnodes"
_STATUS = {
    "optimal": Status.OPTIMAL,
    "gaplimit": Status.OPTIMAL,
    "infeasible": Status.INFEASIBLE,
    "unbounded": Status.UNBOUNDED,
    "inforunbd": Status.UNBOUNDED,
    "userinterrupt": Status.LIMIT,
}


class ScipSearch(Search):
    """SCIP's branch and bound."""

    def __init__(self, problem: sc.LinearProblem, settings: sc.Settings) -> None:
        users = settings.options
        if "limits/time" in users:
            raise ValueError("pass time_limit= to the solver itself, not among its options")
        self._limited = any(str(name).startswith("limits/") for name in users)
        super().__init__(problem, TACTICS[:1] if self._limited else TACTICS, settings.timed)
        self._model, self._has_huge_cost = Model(self.lifted), False
        self._model.set_options(users)
        cells = np.diff(problem.A.indptr) * self._magnitudes.sum(axis=1)
        self._options = {
            "limits/gap": min(settings.gap, 1e20),
            "constraints/knapsack/dualpresolving": bool(cells.max(initial=0) <= MAX_TABLE),
            **users,
        }
        if "display/verblevel" in users:
            self._model.scip.hideOutput(False)

    def load(self, data: LinearData) -> None:
        self._model.load(data)
        self._has_huge_cost = np.abs(data.cost).max() > HUGE_COST

    def adopt(self, settings: Any) -> None:
        heuristics, cuts, options = settings
        scip = self._model.scip
        scip.freeTransform()
        scip.resetParams()
        scip.setPresolve(_FAST)
        scip.setHeuristics(heuristics)
        scip.setSeparating(cuts)
        self._model.set_options(options | self._options)

    def tighten(self) -> bool:
        name = "numerics/feastol"
        if name in self._options:
            return False
        self._options[name] = STRICT_TOLERANCE
        self._model.scip.freeTransform()
        self._model.set_options(self._options)
        return True

    def run(self, start: Floats | None, nodes: int | None, seconds: float) -> Outcome:
        model, scip = self._model, self._model.scip
        scip.freeTransform()
        if not self._limited:
            scip.setLongintParam(_NODE_LIMIT, nodes or -1)
        if _PSEUDO_OBJECTIVE not in self._options:
            scip.setIntParam(_PSEUDO_OBJECTIVE, -1 if self._has_huge_cost else 1)
        if start is not None:
            model.start_from(start)
        ended = model.run(seconds)
        status = _STATUS.get(ended, Status.LIMIT if ended.endswith("limit") else Status.FAILED)
        if status is Status.FAILED:
            return Outcome(status)
        # After an unbounded root LP, SCIP may branch on and end by calling its incumbent optimal.
        if status is Status.OPTIMAL and scip.hasPrimalRay() and scip.getDualboundRoot() <= -HUGE:
            status = Status.UNBOUNDED
        x = None
        if scip.getNSols():
            value = partial(scip.getSolVal, scip.getBestSol())
            x = np.fromiter(map(value, model.variables), np.float64, len(model.variables))
        searched = scip.getStage() >= SCIP_STAGE.SOLVING
        iterations = (
            scip.getNLPIterations() + scip.getNStrongbranchLPIterations() if searched else 0
        )
        bound = scip.getDualbound()
        gap = scip.getPrimalbound() - bound
        return Outcome(status, x, bound, gap, scip.getNTotalNodes(), iterations)
