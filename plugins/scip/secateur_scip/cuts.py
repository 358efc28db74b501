"""The cutting planes of SCIP's root node, for one objective.

Given an incumbent, SCIP cuts off feasible points that are no better, and it does not mark such
cuts. So this model has no way to find or to keep a solution before its root LP is integral.
"""

import weakref
from math import inf
from typing import Any

import numpy as np
from pyscipopt import SCIP_EVENTTYPE, SCIP_PARAMSETTING, Eventhdlr
from scipy import sparse

import secateur as sc
from secateur.arrays import HUGE
from secateur.problems.linear import LinearData
from secateur.problems.parameters import Values
from secateur.toolkit.mip import Scaled

from .model import Model

_OBJECTIVE_PROPAGATORS = ("redcost", "rootredcost", "pseudoobj", "dualfix", "obbt", "genvbounds")
OPTIONS = {
    "separating/rapidlearning/freq": -1,
    "limits/nodes": 1,
    "limits/maxorigsol": 0,
    "misc/allowstrongdualreds": False,
    "misc/allowweakdualreds": False,
    "misc/usesymmetry": 0,
    "conflict/enable": False,
    "presolving/maxrestarts": 0,
    "estimation/restarts/restartpolicy": "n",
    "branching/mostinf/priority": 10**7,  # No strong branching.
    **{f"propagating/{name}/freq": -1 for name in _OBJECTIVE_PROPAGATORS},
}
SEPARATION = SCIP_PARAMSETTING.AGGRESSIVE

#: Columns, their coefficients, and the two sides.
Cut = tuple[tuple[int, ...], tuple[float, ...], float, float]


class Collector(Eventhdlr):  # type: ignore[misc]
    """Copies each cut as it enters the LP. Later on, SCIP drops those that have aged."""

    def begin(self, variables: list[Any], most: float) -> None:
        self.cuts: dict[Cut, None] = {}
        self.transformed: list[Any] = []
        self.error: BaseException | None = None
        self._variables, self._most = variables, most

    def full(self) -> bool:
        return len(self.cuts) >= self._most

    def eventinitsol(self) -> None:
        self.transformed = list(map(self.model.getTransformedVar, self._variables))
        self._column = {variable.ptr(): i for i, variable in enumerate(self.transformed)}
        self.model.catchEvent(SCIP_EVENTTYPE.ROWADDEDLP, self)

    def eventexitsol(self) -> None:
        self.model.dropEvent(SCIP_EVENTTYPE.ROWADDEDLP, self)

    def eventexec(self, event: Any) -> None:
        try:
            # The problem's own rows enter before the first LP is solved.
            if self.model.getNLPs() and not self.model.getNSols() and not self.full():
                self._copy(event.getRow())
        except BaseException as error:  # PySCIPOpt would print it and raise another.
            self.error = error
        if self.error or self.full():
            self.model.interruptSolve()

    def _copy(self, row: Any) -> None:
        if row.isLocal() or not row.getNNonz():
            return
        columns = [self._column[column.getVar().ptr()] for column in row.getCols()]
        places, entries = zip(*sorted(zip(columns, row.getVals(), strict=True)), strict=True)
        lower, upper, constant = row.getLhs(), row.getRhs(), row.getConstant()
        lower = lower - constant if lower > -HUGE else -inf
        upper = upper - constant if upper < HUGE else inf
        self.cuts[places, entries, lower, upper] = None


class Cutter:
    """Relaxes instances of one problem, on a kept model."""

    def __init__(self, problem: sc.LinearProblem) -> None:
        self._problem, self._scaled = problem, Scaled(problem)
        self._model, self._collector = Model(self._scaled.problem), Collector()
        self._row_names = tuple(problem.row_names)
        self._prefix = "cut"
        while any(str(name).startswith(self._prefix) for name in self._row_names):
            self._prefix += "_"
        scip = self._model.scip
        scip.setSeparating(SEPARATION)  # First: it switches rapid learning on.
        scip.setPresolve(SCIP_PARAMSETTING.OFF)
        scip.setHeuristics(SCIP_PARAMSETTING.OFF)
        self._model.set_options(OPTIONS)
        scip.includeEventhdlr(self._collector, "cuts", "copies the cuts")
        # Left until Python has dismantled the collector, freeing the model would print errors.
        weakref.finalize(self, getattr(scip, "free", scip.freeTransform))

    def relax(self, values: Values, max_cuts: int | None, time_limit: float) -> sc.LinearProblem:
        data = self._problem.data(values)
        given, collector = self._scaled.instance(data), self._collector
        if given is None:
            whole, (lower, upper) = self._problem.integer, (data.lower, data.upper)
            lower, upper = np.where(whole, (np.ceil(lower), np.floor(upper)), (lower, upper))
            return self._with_cuts(data._replace(lower=lower, upper=upper), [])
        self._model.load(given)
        collector.begin(self._model.variables, inf if max_cuts is None else max_cuts)
        ended = self._model.run(time_limit, collector.full)
        if collector.error:
            raise collector.error
        if collector.transformed and ended != "error":  # Some of the tightening is in bounds alone.
            lower = np.array([variable.getLbGlobal() for variable in collector.transformed])
            upper = np.array([variable.getUbGlobal() for variable in collector.transformed])
            data = data._replace(
                lower=np.where(lower > -HUGE, lower * self._scaled.columns + 0.0, -inf),
                upper=np.where(upper < HUGE, upper * self._scaled.columns + 0.0, inf),
            )
        return self._with_cuts(data, list(collector.cuts))

    def _with_cuts(self, data: LinearData, cuts: list[Cut]) -> sc.LinearProblem:
        """Return the LP with these cuts after its rows, each scaled to length 1."""
        A = self._problem.A
        if cuts:
            columns, entries, lower, upper = zip(*cuts, strict=True)
            counts = np.array(list(map(len, columns)))
            ends, places = counts.cumsum(), np.concatenate(columns)
            flat = np.concatenate(entries) / self._scaled.columns[places]
            norms = np.sqrt(np.add.reduceat(flat**2, ends - counts))
            by_row = (
                np.concatenate((A.data, flat / norms.repeat(counts))),
                np.concatenate((A.indices, places)),
                np.concatenate((A.indptr, A.nnz + ends)),
            )
            A = sparse.csr_array(by_row, shape=(A.shape[0] + len(cuts), A.shape[1]))
            data = data._replace(
                row_lower=np.concatenate((data.row_lower, lower / norms)),
                row_upper=np.concatenate((data.row_upper, upper / norms)),
            )
        row_names = (*self._row_names, *(f"{self._prefix}{i}" for i in range(len(cuts))))
        return self._problem.altered(data, A=A, integer=False, row_names=row_names)
