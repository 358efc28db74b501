"""The solver in Pyomo's newer factory, `pyomo.contrib.solver.common.factory.SolverFactory`."""

from datetime import UTC, datetime
from math import isfinite
from time import perf_counter
from typing import Any

from pyomo.common.config import ConfigValue
from pyomo.contrib.solver.common.base import Availability, PersistentSolverBase
from pyomo.contrib.solver.common.config import PersistentBranchAndBoundConfig
from pyomo.contrib.solver.common.results import Results, SolutionStatus
from pyomo.contrib.solver.common.results import TerminationCondition as Ended
from pyomo.contrib.solver.common.util import NoFeasibleSolutionError, NoOptimalSolutionError

from secateur import Status

from .answers import Answer
from .options import arguments_of, configured
from .persistent import Persistent, summarise

_ENDINGS = {
    Status.OPTIMAL: Ended.convergenceCriteriaSatisfied,
    Status.APPROXIMATE: Ended.convergenceCriteriaSatisfied,
    Status.LIMIT: Ended.maxTimeLimit,
    Status.INFEASIBLE: Ended.provenInfeasible,
    Status.UNBOUNDED: Ended.unbounded,
    Status.FAILED: Ended.error,
}


class NewerSolver(Persistent, PersistentSolverBase):  # type: ignore[misc]
    """The same solver as `SecateurSolver`, with Pyomo's newer configuration and `Results`."""

    CONFIG = PersistentBranchAndBoundConfig()
    CONFIG.declare("warmstart_discrete_vars", ConfigValue(False, bool))  # It is automatic.

    def __init__(self, **configuration: Any) -> None:
        Persistent.__init__(self)
        PersistentSolverBase.__init__(self, **configuration)
        self._active_config = self.config

    def available(self) -> Any:
        return Availability.FullLicense

    def solve(self, model: Any, **configuration: Any) -> Any:
        timestamp, started = datetime.now(UTC), perf_counter()
        config = self._active_config = self.config(value=configuration, preserve_implicit=True)
        self._begin()
        try:
            arguments = arguments_of(configured(config))
            answer = self._solve(model, arguments, bool(config.tee))
            results = _results_of(answer, arguments.get("time_limit") is not None)
            results.solver_name, results.solver_version = self.name, self.version()
            results.solver_config, results.timing_info.start_timestamp = config, timestamp
            results.timing_info.wall_time = seconds = perf_counter() - started
            results.solver_log = summarise(answer, seconds)
            for stream in config.tee:
                stream.write(results.solver_log)
            optimal = results.solution_status == SolutionStatus.optimal
            if config.raise_exception_on_nonoptimal_result and not optimal:
                raise NoOptimalSolutionError
            if config.load_solutions and not answer.solution.has_x:
                raise NoFeasibleSolutionError
            if config.load_solutions:
                answer.load_solution()
        except BaseException:
            if config.load_solutions:
                self._clear(model)
            raise
        return results

    def _searches(self, *checks: str) -> bool:
        return any(self._active_config.auto_updates[check] for check in checks)


def _results_of(answer: Answer, timed: bool) -> Any:
    results, ended = Results(), _ENDINGS[answer.solution.status]
    results.solution_loader = answer
    stopped = ended is Ended.maxTimeLimit and not timed
    results.termination_condition = Ended.iterationLimit if stopped else ended
    if ended is Ended.convergenceCriteriaSatisfied:
        results.solution_status = SolutionStatus.optimal
    elif answer.solution.has_x:
        results.solution_status = SolutionStatus.feasible
    if answer.objective is not None:
        limits = [limit if isfinite(limit) else None for limit in answer.bound_and_value()]
        results.objective_bound, results.incumbent_objective = limits
    return results
