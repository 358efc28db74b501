"""`SolverFactory("secateur")`."""

from collections.abc import Mapping
from importlib.metadata import version
from time import perf_counter
from typing import Any, Self

from pyomo.common.collections import Bunch
from pyomo.core.base.block import BlockData
from pyomo.core.staleflag import StaleFlagManager
from pyomo.opt import OptSolver, SolverFactory, assert_optimal_termination

import secateur as sc

from .results import attach_solution, note_loaded, results_of
from .session import Session
from .writing import clear, imports, variables_in_use, write

#: Other solvers' names for the arguments of `Pruner`, which existing loops have as options.
_ALIASES = {
    "backend": "backend",
    **dict.fromkeys(
        ["gap", "mipgap", "MIPGap", "mip_rel_gap", "ratio", "ratioGap", "limits/gap"], "gap"
    ),
    **dict.fromkeys(
        ["time_limit", "timelimit", "TimeLimit", "tmlim", "seconds", "sec", "limits/time"],
        "time_limit",
    ),
}
#: Arguments of `solve` that concern files, which this solver does not write, or are automatic.
_NO_EFFECT = frozenset(
    {"keepfiles", "symbolic_solver_labels", "warmstart", "report_timing", "solver_io", "suffixes"}
    | {"io_options", "file_determinism", "skip_trivial_constraints"}
)


@SolverFactory.register("secateur", doc="Secateur: repeated LP and MIP solves, pruned")
class SecateurSolver:
    """Solves a linear or mixed-integer model as it is at each call, and learns from call to call.

    Args:
        backend: As for `sc.Pruner`.
        options: The backend's options, by HiGHS's or SCIP's names.

    Attributes:
        solution: The latest solve's `sc.Solution`.
        pruner: The `sc.Pruner` that made it.
    """

    name = "secateur"

    def __init__(
        self, backend: Any = None, options: Mapping[str, Any] | None = None, solver_io: Any = None
    ) -> None:
        self.options = Bunch(**options or {})
        self.solution: sc.Solution | None = None
        self.pruner: sc.Pruner | None = None
        self._backend = backend
        self._places: tuple[Any, Any, list[Any], list[Any]] = None, None, [], []

    def solve(
        self,
        model: Any,
        *,
        tee: bool = False,
        load_solutions: bool = True,
        timelimit: float | None = None,
        options: Mapping[str, Any] | None = None,
        options_string: str = "",
        solver_options: Mapping[str, Any] | None = None,
        raise_exception_on_nonoptimal_result: bool = False,
        **others: Any,
    ) -> Any:
        """Solve, and return Pyomo's `SolverResults`.

        If there is no answer to load, or this raises, the earlier one is taken out of the model.
        `load_solutions=False` leaves its values alone in every case.
        """
        started = perf_counter()
        self.solution = None
        StaleFlagManager.mark_all_as_stale()
        try:
            if unknown := others.keys() - _NO_EFFECT:
                raise ValueError(f"the secateur solver takes no {', '.join(sorted(unknown))}")
            given = {**self.options, **(options or {}), **(solver_options or {})}
            arguments = self._arguments(given | _parse(options_string), timelimit)
            session = Session.on(model)
            solution = session.solve(model, arguments, duals=bool(imports(model)), log=tee)
            self.solution, self.pruner = solution, session.pruner
            self._places = model, self.pruner.problem, session.variables, session.rows.constraints
            seconds, timed = perf_counter() - started, arguments.get("time_limit") is not None
            results = results_of(session, solution, seconds, timed)
            if raise_exception_on_nonoptimal_result:
                assert_optimal_termination(results)
            if solution.has_x and load_solutions:
                self.load_vars()
            elif solution.has_x:
                attach_solution(results, model, session, solution)
            elif load_solutions:
                clear(model, session.variables)
        except BaseException:
            if load_solutions and isinstance(model, BlockData):
                clear(model, variables_in_use(model))  # The session may not have got that far.
            raise
        if tee:
            print(f"secateur: {session.pruner!r}\n{session.pruner.stats}")
            print(f"{solution.status}, objective {solution.objective:.12g}, {seconds:.3g} s")
        return results

    def _arguments(self, options: Mapping[str, Any], timelimit: float | None) -> dict[str, Any]:
        """Sort options into the arguments of `Pruner`."""
        arguments: dict[str, Any] = {"backend": self._backend, "options": {}}
        for name, value in options.items():
            if name in _ALIASES:
                arguments[_ALIASES[name]] = value if name == "backend" else _number(value)
            else:
                arguments["options"][name] = value
        if timelimit is not None:
            arguments["time_limit"] = timelimit
        return arguments

    def load_vars(self) -> None:
        """Load the latest solution, after a solve with `load_solutions=False`."""
        if self.solution is None:
            raise sc.NoSolutionError("there is no solution to load")
        write(*self._places, self.solution)
        note_loaded(self._places[0], self.solution)

    def set_options(self, options: Mapping[str, Any] | str) -> None:
        self.options.update(_parse(options) if isinstance(options, str) else options)

    def available(self, exception_flag: bool = True) -> bool:
        return True

    def license_is_valid(self) -> bool:
        return True

    def warm_start_capable(self) -> bool:
        return True

    def version(self) -> tuple[int, ...]:
        return tuple(int(part) for part in version("secateur").split(".") if part.isdigit())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def _parse(text: str) -> dict[str, Any]:
    """Read options written as "mipgap=0.1 presolve=off"."""
    return OptSolver._options_string_to_dict(text) if text else {}


def _number(value: Any) -> Any:
    """Read a limit given as text, which command-line solvers accept. `Pruner` refuses the rest."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value
