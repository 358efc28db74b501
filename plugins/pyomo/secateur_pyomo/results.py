"""Pyomo's results object, for a Secateur solution."""

from math import inf
from typing import Any

from pyomo.core import SymbolMap, maximize, minimize
from pyomo.core.base.PyomoModel import Model, ModelSolution
from pyomo.opt import SolutionStatus, SolverResults, SolverStatus
from pyomo.opt import TerminationCondition as Ended

import secateur as sc
from secateur import Status

from .parts import names_of
from .session import Session
from .writing import imports, suffix_values

_ENDINGS = {
    Status.OPTIMAL: (SolverStatus.ok, Ended.optimal),
    Status.APPROXIMATE: (SolverStatus.ok, Ended.optimal),
    Status.LIMIT: (SolverStatus.aborted, Ended.maxTimeLimit),
    Status.INFEASIBLE: (SolverStatus.warning, Ended.infeasible),
    Status.UNBOUNDED: (SolverStatus.warning, Ended.unbounded),
    Status.FAILED: (SolverStatus.error, Ended.error),
}


_BLANK = SolverResults()
_BLANK.solver.add().declare("time")  # As for the solvers that Pyomo starts as programs.
_BLANK.problem.add()


def _copy(blank: Any) -> Any:
    """Copy a part of the results. Declaring their entries anew takes as long as a small solve."""
    copy = blank.__class__.__new__(blank.__class__)
    state = copy.__dict__
    state.update(blank.__dict__)
    if isinstance(blank, dict):
        dict.update(copy, zip(blank, map(_copy, dict.values(blank)), strict=True))
        if "_sections" in state:
            state.update({name: state[name].copy() for name in ("_sections", "_descriptions")})
    elif "_list" in state:
        state["_list"] = list(map(_copy, blank._list))
    return copy


def results_of(session: Session, solution: sc.Solution, seconds: float, timed: bool) -> Any:
    """Describe a solve. `timed` says whether it had a time limit."""
    problem, results = session.pruner.problem, _copy(_BLANK)
    status, ended = _ENDINGS[solution.status]
    if ended is Ended.maxTimeLimit and not timed:
        ended = Ended.maxIterations
    _fill(
        dict.__getitem__(results, "Solver")[0],
        {
            "Name": "secateur",
            "Status": status,
            "Termination condition": ended,
            "Termination message": f"{solution.status} on {session.pruner.backend}",
            "Wallclock time": seconds,
            "Time": seconds,
        },
    )
    bound, value = _bound_and_value(solution, problem.sign)
    lower, upper = (bound, value) if problem.sense == "min" else (value, bound)
    _fill(
        dict.__getitem__(results, "Problem")[0],
        {
            "Lower bound": lower,
            "Upper bound": upper,
            "Sense": minimize if problem.sense == "min" else maximize,
            "Number of objectives": int(session.goal.objective is not None),
            "Number of constraints": len(session.rows.constraints),
            "Number of variables": problem.size,
        },
    )
    results._smap_id = None
    return results


def _fill(section: Any, entries: dict[str, Any]) -> None:
    """Set declared entries. Pyomo's own way respells each name twice, which small models feel."""
    for name, value in entries.items():
        entry = dict.__getitem__(section, name)
        entry.value, entry._active = value, True


def _bound_and_value(solution: sc.Solution, sign: float) -> tuple[float, float]:
    value = solution.objective if solution.has_x else sign * inf
    if solution.status is Status.OPTIMAL:
        return value, value
    return solution.bound if "bound" in solution.details else -sign * inf, value


def _status_of(solution: sc.Solution) -> Any:
    return SolutionStatus.optimal if solution.status is Status.OPTIMAL else SolutionStatus.feasible


def note_loaded(model: Any, solution: sc.Solution) -> None:
    """Record a solution, or `model.solutions.store_to` stores nothing. It reads values itself."""
    if isinstance(model, Model):
        record = ModelSolution()
        record.status = _status_of(solution)
        model.solutions.solutions, model.solutions.index = [record], 0


def attach_solution(results: Any, model: Any, session: Session, solution: sc.Solution) -> None:
    """Put the values into the results, for `model.solutions.load_from`."""
    variables, constraints = session.variables, session.rows.constraints
    objectives = [] if session.goal.objective is None else [session.goal.objective]
    components, symbols = [*variables, *constraints, *objectives], SymbolMap()
    symbols.addSymbols(zip(components, names_of(components), strict=True))
    record = results.solution.add()
    record.status = _status_of(solution)
    bound, value = _bound_and_value(solution, session.pruner.problem.sign)
    record.gap = abs(value - bound)

    def note(entries: Any, key: str, pairs: Any) -> None:
        for component, number in pairs:
            entries.setdefault(symbols.getSymbol(component), {})[key] = number

    note(record.objective, "Value", [(objective, value) for objective in objectives])
    note(record.variable, "Value", zip(variables, solution.x.tolist(), strict=True))
    for name in imports(model):
        entries = record.constraint if name == "dual" else record.variable
        note(entries, name.title(), suffix_values(name, variables, constraints, solution))
    results._smap, results._smap_id = symbols, id(symbols)
