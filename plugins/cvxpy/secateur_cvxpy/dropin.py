"""`problem.solve(solver=Secateur())`."""

import threading
from functools import partial
from time import perf_counter
from typing import Any

from cvxpy import SolverError, settings
from cvxpy.reductions.dcp2cone.cone_matrix_stuffing import ParamConeProg

import secateur as sc
from secateur.messages import choices

from .parameters import Inputs
from .target import Target, variable_names
from .translation import Translation

_ARGUMENTS = ("backend", "time_limit", "gap", "options", "policy", "timed", "plugins")


class Secateur(Target):
    """A CVXPY solver that prunes. Keep it, and what it learned serves your next Problem too.

    Args:
        **arguments: `backend`, `time_limit`, `gap`, `options`, `policy`, `timed` and `plugins`,
            as for `sc.Pruner`. `problem.solve` takes them too, for one solve.
    """

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self._arguments = _checked(arguments)
        self._newest: Session | None = None
        self._lock = threading.Lock()

    def __eq__(self, other: object) -> bool:
        # CVXPY compiles anew for a solver that differs, so a new one in each call must not.
        return isinstance(other, Secateur) and other._arguments == self._arguments

    def __hash__(self) -> int:
        return hash(self.name())

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._arguments), ()

    def solve_via_data(
        self,
        data: dict[str, Any],
        warm_start: bool,
        verbose: bool,
        solver_opts: dict[str, Any],
        solver_cache: dict[str, Any] | None = None,
    ) -> Any:
        started, cache = perf_counter(), {} if solver_cache is None else solver_cache
        arguments = self._arguments | _checked(solver_opts) if solver_opts else self._arguments
        with self._lock:
            if not warm_start or self.name() not in cache:
                cache[self.name()] = self._newest = Session(self._newest if warm_start else None)
            session = cache[self.name()]
            solution = session.solve(data[settings.PARAM_PROB], arguments)
            if not solution.has_x and solution.status is sc.Status.LIMIT:
                raise SolverError("Secateur reached a limit before it found any solution")
            answer = session.translation.answer(solution)
            answer.attr[settings.EXTRA_STATS] = session.pruner
        answer.attr[settings.SOLVE_TIME] = perf_counter() - started
        return answer


class Session:
    """One CVXPY Problem's translation and pruner. It takes over the pruner of an earlier one."""

    translation: Translation

    def __init__(self, earlier: "Session | None") -> None:
        self.pruner: sc.Pruner | None = None
        self._opened_with: dict[str, Any] = {}
        self._program: Any = None
        self._inputs: Inputs | None = None
        if earlier is not None:
            self.pruner, self._opened_with = earlier.pruner, earlier._opened_with
            earlier.pruner = None

    def solve(self, program: Any, arguments: dict[str, Any]) -> sc.Solution:
        """Solve the program at its Parameters' present values."""
        if program is not self._program or (self._inputs is None and program.parameters):
            self._translate(program)
        problem = self.translation.problem
        linear = isinstance(problem, sc.LinearProblem) and not problem.integer.any()
        if linear and arguments.get("backend") is None:
            arguments = arguments | {"backend": "highs"}  # Others would solve again for the duals.
        if self.pruner is None or arguments != self._opened_with:
            self.pruner, self._opened_with = sc.Pruner(problem, **arguments), arguments
        elif self.pruner.problem is not problem:
            self.pruner.follow(problem)
        return self.pruner.solve({} if self._inputs is None else self._inputs.changed())

    def _translate(self, program: Any) -> None:
        self._program = self._inputs = None
        if isinstance(program, ParamConeProg) and program.parameters:
            named: dict[str, Any] = {}
            for parameter in program.parameters:
                name = parameter.name()
                named[f"{name}#{parameter.id}" if name in named else name] = parameter
            self._inputs = Inputs(named, program, {})
        variables = dict(zip(program.id_to_var, variable_names(program.variables), strict=True))
        rows = {row.id: f"c{at}" for at, row in enumerate(program.constraints)}
        self.translation = Translation(program, variables, rows, self._inputs)
        self._program = program


def _checked(arguments: dict[str, Any]) -> dict[str, Any]:
    for name in arguments.keys() - _ARGUMENTS:
        raise ValueError(f"Secateur takes no {name!r}: {choices(name, _ARGUMENTS)}")
    if arguments.get("options") is not None:  # So that later edits to them are noticed.
        return arguments | {"options": dict(arguments["options"])}
    return arguments
