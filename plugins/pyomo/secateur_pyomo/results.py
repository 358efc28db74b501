"""Pyomo's classic results object, for a Secateur solution."""

from typing import Any

from pyomo.core import SymbolMap, maximize, minimize
from pyomo.core.base.PyomoModel import Model, ModelSolution
from pyomo.opt import SolutionStatus, SolverResults, SolverStatus
from pyomo.opt import TerminationCondition as Ended
from pyomo.opt.results.container import MapContainer, ScalarData, ScalarType
from pyomo.opt.results.problem import ProblemInformation
from pyomo.opt.results.solver import SolverInformation

from secateur import Status

from .answers import Answer, imports
from .survey import distinct, names_of

_ENDINGS = {
    Status.OPTIMAL: (SolverStatus.ok, Ended.optimal),
    Status.APPROXIMATE: (SolverStatus.ok, Ended.optimal),
    Status.LIMIT: (SolverStatus.aborted, Ended.maxTimeLimit),
    Status.INFEASIBLE: (SolverStatus.warning, Ended.infeasible),
    Status.UNBOUNDED: (SolverStatus.warning, Ended.unbounded),
    Status.FAILED: (SolverStatus.error, Ended.error),
}


class _Section(MapContainer):  # type: ignore[misc]
    """A section of the results that declares Pyomo's other entries only when one is asked for.

    Declaring them all takes as long as a small solve.
    """

    def __init__(self, kind: type, entries: dict[str, Any]) -> None:
        super().__init__()
        self._kind = kind
        self.update(entries)

    def __getitem__(self, name: str) -> Any:
        try:
            return super().__getitem__(name)
        except AttributeError:
            for key, entry in self.__dict__.get("_kind", dict)().items():
                self.setdefault(key, entry)
            return super().__getitem__(name)


def results_of(answer: Answer, seconds: float, timed: bool) -> Any:
    """Describe a solve. `timed` says whether it had a time limit."""
    results, solution = SolverResults(), answer.solution
    status, ended = _ENDINGS[solution.status]
    stopped = ended is Ended.maxTimeLimit and not timed
    solver = {
        "Name": ScalarData("secateur"),
        "Status": ScalarData(status),
        "Termination condition": ScalarData(Ended.maxIterations if stopped else ended),
        "Termination message": ScalarData(f"{solution.status} on {answer.pruner.backend}"),
        "Wallclock time": ScalarData(seconds, type=ScalarType.time),
        "Time": ScalarData(seconds, type=ScalarType.time),
    }
    limits, minimised = answer.bound_and_value(), answer.pruner.problem.sense == "min"
    problem = {
        "Lower bound": ScalarData(limits[not minimised]),
        "Upper bound": ScalarData(limits[minimised]),
        "Number of objectives": ScalarData(int(answer.objective is not None)),
        "Number of constraints": ScalarData(len(answer.constraints)),
        "Number of variables": ScalarData(len(answer.variables)),
        "Sense": ScalarData(minimize if minimised else maximize),
    }
    results["Solver"].insert(_Section(SolverInformation, solver))
    results["Problem"].insert(_Section(ProblemInformation, problem))
    results._smap_id = None  # `load_from` asks every solver's results for this.
    return results


def _status_of(answer: Answer) -> Any:
    optimal = answer.solution.status is Status.OPTIMAL
    return SolutionStatus.optimal if optimal else SolutionStatus.feasible


def note_loaded(answer: Answer) -> None:
    """Record a solution, or `model.solutions.store_to` stores nothing. It reads values itself."""
    if isinstance(answer.model, Model):
        record = ModelSolution()
        record.status = _status_of(answer)
        answer.model.solutions.solutions, answer.model.solutions.index = [record], 0


def attach_solution(results: Any, answer: Answer) -> None:
    """Put the values into the results, for `model.solutions.load_from`."""
    objectives = [] if answer.objective is None else [answer.objective]
    binding = [row for row in answer.constraints if row.has_lb() or row.has_ub()]
    components, symbols = [*answer.variables, *binding, *objectives], SymbolMap()
    symbols.addSymbols(zip(components, distinct(names_of(components)), strict=True))
    record = results.solution.add()
    record.status = _status_of(answer)
    bound, value = answer.bound_and_value()
    record.gap = abs(value - bound)

    def note(entries: Any, key: str, pairs: Any) -> None:
        for component, number in pairs:
            if id(component) in symbols.byObject:
                entries.setdefault(symbols.getSymbol(component), {})[key] = number

    note(record.objective, "Value", [(objective, value) for objective in objectives])
    note(record.variable, "Value", zip(answer.variables, answer.solution.x.tolist(), strict=True))
    for name in imports(answer.model):
        entries = record.variable if name == "rc" else record.constraint
        note(entries, name.title(), answer.suffix_values(name))
    results._smap, results._smap_id = symbols, id(symbols)
