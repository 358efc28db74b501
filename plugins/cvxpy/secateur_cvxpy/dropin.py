"""`problem.solve(solver=Secateur())`."""

import threading
from functools import partial
from time import perf_counter
from typing import Any

from cvxpy import SolverError, settings
from cvxpy.reductions.dcp2cone.cone_matrix_stuffing import ParamConeProg
from cvxpy.reductions.solution import Solution as Answer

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
    ) -> Answer:
        started, cache = perf_counter(), {} if solver_cache is None else solver_cache
        arguments = self._arguments | _checked(solver_opts) if solver_opts else self._arguments
        with self._lock:
            if not warm_start or self.name() not in cache:
                cache[self.name()] = self._newest = Session(self._newest if warm_start else None)
            session = cache[self.name()]
            answer = session.solve(data[settings.PARAM_PROB], arguments)
            answer.attr[settings.EXTRA_STATS] = session.pruner
        answer.attr[settings.SOLVE_TIME] = perf_counter() - started
        return answer


class Session:
    """One CVXPY Problem's translation and pruner. It takes over those of an earlier one."""

    def __init__(self, earlier: "Session | None") -> None:
        self.pruner: sc.Pruner | None = None
        self._translation: Translation | None = None
        self._opened_with: dict[str, Any] = {}
        self._program: Any = None
        self._inputs: Inputs | None = None
        if earlier is not None:
            self.pruner, earlier.pruner = earlier.pruner, None
            self._translation, self._opened_with = earlier._translation, earlier._opened_with

    def solve(self, program: Any, arguments: dict[str, Any]) -> Answer:
        """Solve the program at its Parameters' present values."""
        translation, values = self._instance(program)
        self._translation, problem = translation, translation.problem
        linear = isinstance(problem, sc.LinearProblem) and translation.continuous
        if linear and arguments.get("backend") is None:
            arguments = arguments | {"backend": "highs"}  # Others would solve again for the duals.
        if self.pruner is None or arguments != self._opened_with:
            self.pruner, self._opened_with = sc.Pruner(problem, **arguments), arguments
        elif self.pruner.problem is not problem:
            self.pruner.follow(problem)
        solution = self.pruner.solve(values)
        if solution.status is sc.Status.LIMIT and not solution.has_x:
            raise SolverError("Secateur reached a limit before it found any solution")
        return translation.answer(solution)

    def _instance(self, program: Any) -> tuple[Translation, dict[str, Any]]:
        """Translate no more than has changed."""
        known, inputs = self._translation, None
        if known is not None and self._inputs is not None and program is self._program:
            return known, self._inputs.changed()
        if isinstance(program, ParamConeProg) and program.parameters:
            named: dict[str, Any] = {}
            for parameter in program.parameters:
                name = parameter.name()
                named[f"{name}#{parameter.id}" if name in named else name] = parameter
            inputs = Inputs(named, program, {})
        elif known is not None and (renewed := known.renewed(program)):
            return renewed
        variables = dict(zip(program.id_to_var, variable_names(program.variables), strict=True))
        rows = {row.id: f"c{at}" for at, row in enumerate(program.constraints)}
        translation = Translation(program, variables, rows, inputs)
        self._program, self._inputs = program, inputs
        return translation, {}


def _checked(arguments: dict[str, Any]) -> dict[str, Any]:
    for name in arguments.keys() - _ARGUMENTS:
        raise ValueError(f"Secateur takes no {name!r}: {choices(name, _ARGUMENTS)}")
    if arguments.get("options") is not None:  # So that later edits to them are noticed.
        return arguments | {"options": dict(arguments["options"])}
    return arguments
