"""`SolverFactory("secateur")`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from time import perf_counter
from typing import Any, Self

from pyomo.common.collections import Bunch
from pyomo.contrib.appsi.base import UpdateConfig
from pyomo.opt import assert_optimal_termination

from .answers import Answer, NoSolutionError, clear
from .options import Config, arguments_of, configured, parse
from .persistent import Persistent, summarise
from .results import attach_solution, note_loaded, results_of

#: Arguments of `solve` that concern files, which this solver does not write, or are automatic.
_NO_EFFECT = frozenset(
    {"keepfiles", "symbolic_solver_labels", "warmstart", "report_timing", "solver_io", "suffixes"}
    | {"io_options", "file_determinism", "skip_trivial_constraints"}
)


class SecateurSolver(Persistent):
    """Solves an LP, QP or MIP as it is at each call, and learns from call to call.

    Args:
        backend: As for `sc.Pruner`.
        options: `gap`, `time_limit`, `policy`, `threads`, and the backend's own options.
    """

    def __init__(
        self, backend: Any = None, options: Mapping[str, Any] | None = None, solver_io: Any = None
    ) -> None:
        super().__init__()
        self.options = Bunch(**options or {})
        self._backend = backend

    @cached_property
    def config(self) -> Any:
        """The `config` of both `highs` and `appsi_highs`. It takes a small solve's time to make."""
        return Config()

    @cached_property
    def update_config(self) -> Any:
        return UpdateConfig()

    @property
    def highs_options(self) -> Any:
        return self.options

    @highs_options.setter
    def highs_options(self, options: Mapping[str, Any]) -> None:
        self.options = options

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
        self._begin()
        try:
            if unknown := others.keys() - _NO_EFFECT:
                raise ValueError(f"the secateur solver takes no {', '.join(sorted(unknown))}")
            config = self.__dict__.get("config")
            arguments = arguments_of(
                {"backend": self._backend},
                {} if config is None else configured(config),
                self.options,
                options or {},
                solver_options or {},
                parse(options_string) if options_string else {},
                {} if timelimit is None else {"time_limit": timelimit},
            )
            tee = tee or (config is not None and (config.tee or config.stream_solver))
            answer = self._solve(model, arguments, tee)
            seconds = perf_counter() - started
            results = results_of(answer, seconds, arguments.get("time_limit") is not None)
            if raise_exception_on_nonoptimal_result:
                assert_optimal_termination(results)
            if answer.solution.has_x and load_solutions:
                self.load_vars()
            elif answer.solution.has_x:
                attach_solution(results, answer)
            elif load_solutions:
                clear(model, answer.variables)
        except BaseException:
            if load_solutions:
                self._clear(model)
            raise
        if tee:
            print(summarise(answer, seconds), end="")
        return results

    def _searches(self, *checks: str) -> bool:
        configs = self.update_config, self.config.auto_updates
        return all(any(config[check] for check in checks) for config in configs)

    def _latest(self) -> Answer:
        if self._answer is None:
            raise NoSolutionError
        return self._answer

    def load_vars(self, vars_to_load: Sequence[Any] | None = None) -> None:
        """Load these variables from the latest solution; by default all, and the Suffixes."""
        answer = self._latest()
        answer.load_vars(vars_to_load)
        if vars_to_load is None:
            answer.load_import_suffixes()
            answer.warn_of_missing_duals(answer.pruner.problem)
            note_loaded(answer)

    def get_primals(self, vars_to_load: Sequence[Any] | None = None) -> Any:
        return self._latest().get_vars(vars_to_load)

    def get_duals(self, cons_to_load: Sequence[Any] | None = None) -> dict[Any, float]:
        return self._latest().get_duals(cons_to_load)

    def get_reduced_costs(self, vars_to_load: Sequence[Any] | None = None) -> Any:
        return self._latest().get_reduced_costs(vars_to_load)

    def get_slacks(self, cons_to_load: Sequence[Any] | None = None) -> dict[Any, float]:
        return self._latest().get_slacks(cons_to_load)

    def set_options(self, options: Mapping[str, Any] | str) -> None:
        self.options.update(parse(options) if isinstance(options, str) else options)

    def available(self, exception_flag: bool = True) -> bool:
        return True

    def license_is_valid(self) -> bool:
        return True

    def warm_start_capable(self) -> bool:
        return True

    def has_capability(self, capability: str) -> bool:
        return capability in ("linear", "integer", "quadratic_objective")

    def default_variable_value(self) -> None:
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass
