"""Solves of a whole problem, on one SCIP model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pyscipopt import SCIP_PARAMSETTING, SCIP_STAGE

import secateur as sc
from secateur import Status
from secateur.arrays import HUGE
from secateur.toolkit.mip import Care, Outcome, Run, Search, Tactic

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
#: With an entry below this, so does its presolve.
TINY_ENTRY = 1e-7
#: If costs differ by more than this, it may fix a small one's variable, divide by the large ones'
#: common factor, and take a start that is worse by the small one for optimal.
WIDE_COSTS = 1e3
_PSEUDO_OBJECTIVE, _SCALE_OBJECTIVE = "propagating/pseudoobj/freq", "misc/scaleobj"
_NODE_LIMIT, _GAP, _TARGET = "limits/totalnodes", "limits/gap", "limits/primal"
_STATUS = {
    "optimal": Status.OPTIMAL,
    "gaplimit": Status.OPTIMAL,
    "infeasible": Status.INFEASIBLE,
    "unbounded": Status.UNBOUNDED,
    "inforunbd": Status.UNBOUNDED,
    "userinterrupt": Status.LIMIT,
}
#: SCIP solves a doubtful LP again with a thousandth of the tolerance. With a tolerance below this,
#: its LP solver then prints a complaint that no option silences. We check answers ourselves.
LEAST_CHECKED = 1.01e-7
_TOLERANCE = "numerics/feastol"
#: Options that are values of the objective, and differences of two, with what switches each off.
_VALUES, _DIFFERENCES = {_TARGET: 1e99, "limits/dual": 1e99}, {"limits/absgap": 0.0}


def search(problem: sc.LinearProblem, settings: sc.Settings) -> Search:
    """Return the full solver of a problem."""
    if "limits/time" in settings.options:
        raise ValueError("pass time_limit= to the solver itself, not among its options")
    open_model = partial(SearchModel, settings)
    if _has_limits(settings.options):
        return Search(problem, open_model, TACTICS[:1], replace(settings, gap=0.0), "scip")
    return Search(problem, open_model, TACTICS, settings, "scip")


def _has_limits(options: Mapping[str, Any]) -> bool:
    return any(str(name).startswith("limits/") for name in options)


class SearchModel:
    """SCIP's branch and bound, on one kept model."""

    def __init__(self, settings: sc.Settings, problem: sc.LinearProblem, care: Care) -> None:
        self._model, self._users = Model(problem), settings.options
        self._presolve = care.presolve and abs(problem.A.data).min(initial=1.0) >= TINY_ENTRY
        self._model.set_options(self._users)
        self._limited = _has_limits(self._users)
        cells = np.diff(problem.A.indptr) * abs(problem.A).sum(axis=1)
        self._options = {
            _GAP: min(settings.gap, 1e20),
            "constraints/knapsack/dualpresolving": bool(cells.max(initial=0) <= MAX_TABLE),
            "constraints/linear/rangedrowpropagation": False,  # It now and then cuts off optima.
            **self._users,
        }
        tolerance = self._model.scip.getParam(_TOLERANCE)
        if care.tolerance:
            self._options[_TOLERANCE] = tolerance = min(tolerance, care.tolerance)
        if tolerance < LEAST_CHECKED:
            self._options.setdefault("lp/checkprimfeas", False)
        self._tactic: Any = None

    def _adopt(self, settings: Any) -> None:
        """Switch to a tactic. An LP that checks an answer has none, and no limit of the user's."""
        heuristics, cuts, options = settings or TACTICS[0].settings
        options = options | self._options
        if settings is None:
            options = {name: value for name, value in options.items() if not _has_limits({name: 0})}
        scip = self._model.scip
        scip.resetParams()
        scip.setPresolve(_FAST if self._presolve else _OFF)
        scip.setHeuristics(heuristics)
        scip.setSeparating(cuts)
        self._model.set_options(options)
        scip.hideOutput(settings is None or "display/verblevel" not in options)

    def _restate_limits(self, unit: float, offset: float) -> None:
        """Pass on the user's options that are in the units of the objective. See `Run.unit`."""
        for name, off in (_VALUES | _DIFFERENCES).items():
            if name in self._users:
                value = float(self._users[name])
                if not unit or abs(value) >= HUGE:
                    value = off if not unit or name in _VALUES else HUGE
                else:
                    value = (value - offset) / unit if name in _VALUES else value / abs(unit)
                self._model.scip.setRealParam(name, value)

    def __call__(self, run: Run) -> Outcome:
        model, scip = self._model, self._model.scip
        model.load(run.data)
        if self._tactic is None or self._tactic[0] is not run.settings:
            self._tactic = None  # In case of Ctrl-C.
            self._adopt(run.settings)
            self._tactic = (run.settings,)
        if self._limited:
            self._restate_limits(run.unit, run.offset)
        else:
            scip.setLongintParam(_NODE_LIMIT, run.nodes or -1)
            scip.setRealParam(_TARGET, run.target if run.target > -HUGE else _VALUES[_TARGET])
            scip.setRealParam(_GAP, self._options[_GAP] if run.gap is None else min(run.gap, HUGE))
        if _PSEUDO_OBJECTIVE not in self._options:
            scip.setIntParam(_PSEUDO_OBJECTIVE, -1 if abs(run.data.cost).max() > HUGE_COST else 1)
        if _SCALE_OBJECTIVE not in self._options:
            sizes = abs(run.data.cost[run.data.cost != 0])
            alike = sizes.max(initial=0.0) <= WIDE_COSTS * sizes.min(initial=HUGE)
            scip.setBoolParam(_SCALE_OBJECTIVE, bool(alike))
        if run.start is not None:
            model.start_from(run.start)
        ended = model.run(run.seconds)
        status = _STATUS.get(ended, Status.LIMIT if ended.endswith("limit") else Status.FAILED)
        if status is Status.FAILED:
            return Outcome(status)
        x = None
        if scip.getNSols():
            value = partial(scip.getSolVal, scip.getBestSol())
            x = np.fromiter(map(value, model.variables), np.float64, len(model.variables))
        searched = scip.getStage() >= SCIP_STAGE.SOLVING
        iterations = (
            scip.getNLPIterations() + scip.getNStrongbranchLPIterations() if searched else 0
        )
        return Outcome(status, x, scip.getDualbound(), scip.getNTotalNodes(), iterations)
