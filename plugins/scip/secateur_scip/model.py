"""One SCIP model, with the library's traps handled in one place. It always minimises."""

import signal
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyscipopt
from pyscipopt.scip import Expr, ExprCons, Term

import secateur as sc
from secateur.arrays import HUGE, Floats
from secateur.problems.linear import LinearData
from secateur.toolkit.interrupts import may_catch_interrupt


class Model:
    """A `pyscipopt.Model` that receives only the bounds and sides that changed."""

    def __init__(self, problem: sc.LinearProblem) -> None:
        self.scip = pyscipopt.Model()
        self.scip.hideOutput()
        self.variables: list[Any] = []
        self._problem = problem
        self._rows: list[Any] = []
        self._terms: list[Any] = []
        self._binary = np.zeros(problem.size, dtype=bool)
        # The limits as they were given, and as SCIP holds them.
        self._given: LinearData | None = None
        self._held: LinearData | None = None

    def set_options(self, options: Mapping[str, Any]) -> None:
        for name, value in options.items():
            try:
                self.scip.setParam(name, value)
            except Exception:  # PySCIPOpt raises many kinds, the base class among them.
                raise ValueError(
                    f"SCIP has no option {name!r} that takes the value {value!r}"
                ) from None

    def load(self, data: LinearData) -> None:
        """Take an instance whose limits do not cross. An array seen before must be unchanged."""
        if not np.isfinite(data.cost).all():  # SCIP would hang, past any time limit.
            raise ValueError("cost must be finite")
        self.scip.freeTransform()
        if self._held is None or not data.same_limits(self._given):
            self._set_limits(data)
            self._given = data
        terms = dict(zip(self._terms, data.cost.tolist(), strict=True))
        terms[Term()] = float(data.offset)
        self.scip.setObjective(Expr(terms), "minimize")

    def _set_limits(self, data: LinearData) -> None:
        scip, held = self.scip, self._held
        lower, row_lower = np.maximum(data.lower, -HUGE), np.maximum(data.row_lower, -HUGE)
        upper, row_upper = (
            np.clip(data.upper, lower, HUGE),
            np.clip(data.row_upper, row_lower, HUGE),
        )
        data = data._replace(row_lower=row_lower, row_upper=row_upper, lower=lower, upper=upper)
        self._held = None
        # SCIP makes an integer variable binary for good if it is born within [0, 1].
        binary = self._problem.integer & (lower >= 0) & (upper <= 1)
        if held is None or (self._binary & ~binary).any():
            self._build(data)
            self._binary = binary
        else:
            bounds, sides = (held.lower, held.upper), (held.row_lower, held.row_upper)
            _move(self.variables, bounds, (lower, upper), scip.chgVarLb, scip.chgVarUb)
            _move(self._rows, sides, (row_lower, row_upper), scip.chgLhs, scip.chgRhs)
        self._held = data

    def _build(self, data: LinearData) -> None:
        scip, A = self.scip, self._problem.A
        if self.variables:
            scip.freeProb()
            scip.createProbBasic()
        columns = zip(self._problem.integer, data.lower.tolist(), data.upper.tolist(), strict=True)
        self.variables = [
            scip.addVar(f"x{column}", "I" if integer else "C", lower, upper)
            for column, (integer, lower, upper) in enumerate(columns)
        ]
        self._terms = [Term(variable) for variable in self.variables]
        terms, entries = [self._terms[column] for column in A.indices], A.data.tolist()
        rows = zip(A.indptr, A.indptr[1:], data.row_lower, data.row_upper, strict=False)
        self._rows = [
            scip.addCons(ExprCons(Expr(dict(zip(terms[a:b], entries[a:b], strict=True))), *sides))
            for a, b, *sides in rows
        ]

    def start_from(self, x: Floats) -> None:
        """Offer a solution to the next run."""
        scip = self.scip
        solution = scip.createOrigSol()
        for column in x.nonzero()[0].tolist():
            scip.setSolVal(solution, self.variables[column], x[column])
        scip.addSol(solution)

    def run(self, seconds: float, stopped_itself: Callable[[], bool] = bool) -> str:
        """Solve, and return SCIP's status. Ctrl-C stops it, and then reaches the program."""
        scip, catching = self.scip, may_catch_interrupt()
        scip.setRealParam("limits/time", min(max(seconds, 0.0), HUGE))
        scip.setBoolParam("misc/catchctrlc", catching)
        try:
            scip.optimizeNogil()
        except Exception:  # How PySCIPOpt reports numerical trouble that SCIP cannot resolve.
            self._held = None
            return "error"
        status = scip.getStatus()
        if status == "userinterrupt" and catching and not stopped_itself():
            signal.raise_signal(signal.SIGINT)
        return status


def _move(
    items: Sequence[Any],
    old: tuple[Floats, Floats],
    new: tuple[Floats, Floats],
    set_lower: Callable[[Any, float], None],
    set_upper: Callable[[Any, float], None],
) -> None:
    """Change the limits that differ, in an order in which they never cross."""
    for place in (new[1] > old[1]).nonzero()[0].tolist():
        set_upper(items[place], new[1][place])
    for place in (new[0] != old[0]).nonzero()[0].tolist():
        set_lower(items[place], new[0][place])
    for place in (new[1] < old[1]).nonzero()[0].tolist():
        set_upper(items[place], new[1][place])
