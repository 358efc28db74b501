"""One HiGHS model, with the library's traps handled in one place. It always minimises."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from math import inf
from time import perf_counter
from typing import Any

import highspy
import numpy as np

from secateur import LinearProblem, Status
from secateur.arrays import HUGE, Array, Floats, Mask
from secateur.problems.linear import LinearData

from .interrupts import Interruptible
from .strategy import COLD, DUAL, PRIMAL, Strategy

_ERROR = highspy.HighsStatus.kError.value
_OK = highspy.HighsStatus.kOk.value
_Highs = highspy.Highs
_Ended = highspy.HighsModelStatus
_STATUS = {
    _Ended.kOptimal.value: Status.OPTIMAL,
    _Ended.kInfeasible.value: Status.INFEASIBLE,
    _Ended.kUnbounded.value: Status.UNBOUNDED,
    **{
        ended.value: Status.LIMIT
        for ended in (
            _Ended.kTimeLimit,
            _Ended.kIterationLimit,
            _Ended.kSolutionLimit,
            _Ended.kMemoryLimit,
            _Ended.kObjectiveBound,
            _Ended.kObjectiveTarget,
            _Ended.kInterrupt,
        )
    },
}
DEFAULT_OPTIONS = {"output_flag": False, "threads": 1}
#: Not always set, because it slows proofs of infeasibility.
KEEP_TINY = {"small_matrix_value": 1e-12}
PRICING, USUAL_PRICING, DEVEX = "simplex_dual_edge_weight_strategy", -1, 1
#: An LP with this many rows, or entries, listens for Ctrl-C. That costs a call per iteration.
LONG_ROWS, LONG_ENTRIES = 3_000, 100_000

#: With fewer rows or columns than this, presolve slows an LP's first solve. Later ones skip it.
PRESOLVE_FROM = 1000
#: Bounds or sides beyond this many are compared with those held, and only the changes are sent.
WORTH_COMPARING = 150

#: A variable's place in a basis, in the order of `_BASIS_STATUS`.
BASIC, AT_LOWER, AT_UPPER = 0, 1, 2
_BASIS_STATUS = np.array(
    [getattr(highspy.HighsBasisStatus, name) for name in ("kBasic", "kLower", "kUpper")],
    dtype=object,
)
_STRATEGY_OPTION = {DUAL: 1, PRIMAL: 4, COLD: 1}
_ENDLESS = highspy.kHighsIInf

if hasattr(os, "register_at_fork"):  # A child would wait for its parent's worker threads.
    os.register_at_fork(after_in_child=lambda: _Highs.resetThreadScheduler(False))


class Refused(ValueError):
    """HiGHS did not take some numbers: they are too large, or not numbers at all."""


class Model:
    """A `Highs` object whose every call is checked.

    Without a `strategy`, it makes one from its first solve, which if `timed` uses the clock.
    """

    def __init__(
        self, options: Mapping[str, Any], strategy: Strategy | None = None, timed: bool = False
    ) -> None:
        self.highs = highspy.Highs()
        self._run: Callable[[], Any] = self.highs.run
        self.iterations = self._unfinished = 0
        self._only_simplex = (
            options.get("presolve") == "off" and options.get("solver", "simplex") == "simplex"
        )
        self._simplex = options.get("solver", "simplex") == "simplex"
        self.columns = self.rows = 0
        self.is_integer = False
        self._positions = np.empty(0, dtype=np.int32)
        self._held: dict[str, tuple[Floats, Floats]] = {}
        self._own_threads, self._threads = "threads" in options, options.get("threads", 1)
        self._may_choose = "simplex_strategy" not in options
        self._strategy, self._new_strategy = strategy, partial(Strategy, timed=timed)
        self._strategy_option, self._patience = 1, _ENDLESS
        self._may_stop = "simplex_iteration_limit" not in options
        self._costs_changed = self._limits_changed = self._widened = self._timed = False
        self._optimal = False
        for name, value in {**DEFAULT_OPTIONS, **options}.items():
            self.set_option(name, value)

    def set_option(self, name: str, value: Any) -> None:
        try:
            refused = self.highs.setOptionValue(name, value).value == _ERROR
        except TypeError:
            refused = True
        if refused:
            raise ValueError(f"HiGHS has no option {name!r} that takes the value {value!r}")

    def load(
        self,
        by_row: Any,
        bounds: tuple[Floats, Floats],
        sides: tuple[Floats, Floats],
        integer: Mask | None = None,
    ) -> None:
        """Replace the model by one with zero costs. `by_row` is (start, index, value)."""
        start, index, value = by_row
        columns, rows = len(bounds[0]), len(sides[0])
        kinds = np.zeros(columns, dtype=np.int32) if integer is None else integer
        rowwise, minimise = 2, 1
        shape = (columns, rows, len(value), rowwise, minimise, 0.0, np.zeros(columns))
        _check(self.highs.passModel(*shape, *bounds, *sides, start, index, value, kinds))
        self._resize(columns, rows)
        self.is_integer, self._limits_changed, self._optimal = bool(kinds.any()), True, False
        if self.is_integer:
            self.shun_primal()
        if self.is_integer or rows >= LONG_ROWS or len(value) >= LONG_ENTRIES:
            self._run = Interruptible(self.highs, self.is_integer).run

    def load_problem(self, problem: LinearProblem, data: LinearData) -> None:
        """Replace the model by a whole problem with these bounds and sides, and zero costs."""
        A, bounds, sides = problem.A, (data.lower, data.upper), (data.row_lower, data.row_upper)
        self.load((A.indptr, A.indices, A.data), bounds, sides, problem.integer)

    def load_limited(self, A: Any, limits: Floats) -> None:
        """Replace the model by a CSR matrix, with limits as `set_limits` takes them."""
        (lower, upper), n = limits, A.shape[1]
        self.load((A.indptr, A.indices, A.data), (lower[:n], upper[:n]), (lower[n:], upper[n:]))

    def add_columns(self, by_column: Any, lower: Floats, upper: Floats) -> None:
        start, index, value = by_column
        count = len(lower)
        cost = np.zeros(count)
        _check(self.highs.addCols(count, cost, lower, upper, len(value), start, index, value))
        self._resize(self.columns + count, self.rows)
        self._widened = True

    def add_rows(self, by_row: Any, lower: Floats, upper: Floats) -> None:
        start, index, value = by_row
        _check(self.highs.addRows(len(lower), lower, upper, len(value), start, index, value))
        self._resize(self.columns, self.rows + len(lower))
        self._limits_changed = True

    def delete(self, rows: Array, columns: Array) -> None:
        if len(rows):
            _check(self.highs.deleteRows(len(rows), rows))
        if len(columns):
            _check(self.highs.deleteCols(len(columns), columns))
        if len(rows) or len(columns):
            self._resize(self.columns - len(columns), self.rows - len(rows))
            self._limits_changed, self._optimal = True, False

    def set_entries(self, rows: list[int], columns: list[int], entries: list[float]) -> None:
        for entry in zip(rows, columns, entries, strict=True):
            _check(self.highs.changeCoeff(*entry))
        self._limits_changed = True

    def _resize(self, columns: int, rows: int) -> None:
        self.columns, self.rows = columns, rows
        self._positions = np.arange(max(columns, rows), dtype=np.int32)
        self._held.clear()

    def set_cost(self, cost: Floats) -> None:
        _check(self.highs.changeColsCost(self.columns, self._positions, cost))
        self._costs_changed = True

    def set_bounds(self, lower: Floats, upper: Floats) -> None:
        self._set_limits("changeColsBounds", self.columns, lower, upper)

    def set_sides(self, lower: Floats, upper: Floats) -> None:
        self._set_limits("changeRowsBounds", self.rows, lower, upper)

    def set_limits(self, limits: Floats, rescaled: bool = False) -> None:
        """Set the bounds, then the sides, from one array with the lower ones over the upper.

        If they are only `rescaled`, a feasible basis stays so, and primal simplex may go on.
        """
        n, changed = self.columns, self._limits_changed
        self.set_bounds(limits[0, :n], limits[1, :n])
        self.set_sides(limits[0, n:], limits[1, n:])
        if rescaled:
            self._limits_changed = changed

    def _set_limits(self, call: str, count: int, lower: Floats, upper: Floats) -> None:
        change, held = getattr(self.highs, call), self._held.pop(call, None)
        if held is None:
            _check(change(count, self._positions, lower, upper))
            self._limits_changed = True
        elif len(at := ((lower != held[0]) | (upper != held[1])).nonzero()[0]):
            _check(change(len(at), at.astype(np.int32), lower[at], upper[at]))
            self._limits_changed = True
        if count > WORTH_COMPARING:
            self._held[call] = lower.copy(), upper.copy()

    def start_from(self, basis: Any) -> None:
        """Start the next run from a `HighsBasis`. One that HiGHS refuses costs only time."""
        self.highs.setBasis(basis)
        if self._strategy is None and self._may_choose:  # No run will show what a cold one takes.
            self._strategy = self._new_strategy(4 * min(self.rows, self.columns))

    def refactorise(self) -> None:
        """Have the next run factorise the basis anew, rid of the rounding errors of updates."""
        self.start_from(self.highs.getBasis())

    def restart_with(self, name: str, value: Any) -> None:
        """Set an option that simplex reads only when it starts afresh, and keep the basis."""
        basis = self.highs.getBasis()
        self.set_option(name, value)
        self.start_cold()
        if basis.valid:
            self.start_from(basis)

    def start_cold(self) -> None:
        """Start the next run from nothing."""
        self.highs.clearSolver()
        self._optimal = False

    def run(self, time_limit: float) -> Status:
        """Solve, and count the simplex iterations in `iterations`."""
        highs = self.highs
        self.iterations = 0
        if time_limit <= 0:
            return Status.LIMIT
        if not self.columns:
            lp = highs.getLp()
            feasible = max(lp.row_lower_, default=0) <= 1e-7 >= -min(lp.row_upper_, default=0)
            self._limits_changed = not feasible
            return Status.OPTIMAL if feasible else Status.INFEASIBLE
        if time_limit < inf or self._timed:
            self._set_time_limit(time_limit)
        still_feasible = self._costs_changed and not self._limits_changed
        strategy = self._strategy if still_feasible and not self._widened else None
        if self._may_choose:
            choice = PRIMAL if still_feasible and self._widened else DUAL
            choice = strategy.choice if strategy else choice
            self._choose(choice, strategy.patience if strategy and choice == PRIMAL else _ENDLESS)
        self._costs_changed = self._widened = False
        started = perf_counter()
        self._run_politely()
        status = _STATUS.get(highs.getModelStatus().value, Status.FAILED)
        stopped, self._optimal = status is Status.LIMIT, status is Status.OPTIMAL
        self.iterations = max(int(self.info("simplex_iteration_count")), 0)
        if strategy and stopped and (wasted := self.iterations) >= self._patience:
            seconds, self._limits_changed = perf_counter() - started, True
            strategy.record(2 * wasted, 2 * seconds)
            status = self.run(time_limit - seconds)  # By dual simplex.
            self.iterations += wasted
            return status
        self._unfinished += self.iterations  # Stopped runs count towards the one that finishes.
        if strategy:
            if self.iterations:
                strategy.record(
                    10 * self.iterations if stopped else self.iterations, perf_counter() - started
                )
        elif self._may_choose and self._strategy is None and not stopped:
            self._strategy = self._new_strategy(self._unfinished)
        # Dual simplex carries on from a stop, and only it leaves a proof of infeasibility.
        self._limits_changed = stopped or status is Status.INFEASIBLE
        return status

    def _choose(self, variant: int, patience: int) -> None:
        if variant == COLD:
            self.start_cold()
        if self._strategy_option != _STRATEGY_OPTION[variant]:
            self._strategy_option = _STRATEGY_OPTION[variant]
            self.highs.setOptionValue("simplex_strategy", self._strategy_option)
        if patience != self._patience and self._may_stop:
            self._patience = patience
            self.highs.setOptionValue("simplex_iteration_limit", patience)

    def shun_primal(self) -> None:
        """Use dual simplex from now on, unless the user chose."""
        if self._may_choose:
            self._may_choose, self._strategy = False, None
            self._choose(DUAL, _ENDLESS)

    def _set_time_limit(self, seconds: float) -> None:
        # The clock of LP solves never restarts; that of a MIP solve does.
        used = 0.0 if self.is_integer else self.highs.getRunTime()
        self.highs.setOptionValue("time_limit", used + seconds)
        self._timed = seconds < inf

    def info(self, name: str) -> float:
        """Return a figure of the last run, or 0 if HiGHS has none: it would hand out garbage."""
        status, value = self.highs.getInfoValue(name)
        return value if self._optimal or status.value == _OK else 0

    def _run_politely(self) -> None:
        """Run, and leave this thread's scheduler, whose size a run fixes, as it was found."""
        threads = _Highs.getThreadSchedulerNumThreads()
        if threads and threads != self._threads:  # Other code has started one of another size.
            if self._own_threads and self._threads:
                _Highs.resetThreadScheduler(True)
                threads = 0
            else:
                self._threads = threads
                self.highs.setOptionValue("threads", threads)
        elif not threads and not self._own_threads and self._threads != 1:
            self._threads = 1
            self.highs.setOptionValue("threads", 1)
        try:
            self._run()
        finally:
            if not threads:
                _Highs.resetThreadScheduler(True)

    def primal_ray(self, cost: Floats, lower: Floats, upper: Floats) -> Floats:
        """Return the direction in which the last run was unbounded; zero if HiGHS has none."""
        if not self.highs.getNumNz():  # HiGHS settles such a model without simplex.
            return np.where(np.abs(np.where(cost > 0, lower, upper)) >= HUGE, -np.sign(cost), 0.0)
        _, exists, ray = self.highs.getPrimalRay()
        return ray if exists else np.zeros(self.columns)

    def dual_ray(self, lower: Floats, upper: Floats) -> Floats:
        """Return multipliers that prove the last run's sides infeasible; zero if there are none."""
        if not self.highs.getNumNz():
            return lower.clip(0) + upper.clip(None, 0)
        _, exists, ray = self.highs.getDualRay()
        return ray if exists else np.zeros(self.rows)

    def basic_variables(self) -> Array | None:
        """Return the last run's basic columns j and rows -1 - i, or None if it left no basis."""
        if not self.columns or not self.highs.getNumNz():
            return -1 - np.arange(self.rows, dtype=np.int32)
        if self.highs.getInfoValue("basis_validity") != (highspy.HighsStatus.kOk, 1):
            return None
        # This crashes unless simplex has factorised, as it does at an optimum even after presolve.
        if self._only_simplex or (
            self._simplex and self._optimal and self.info("ipm_iteration_count") <= 0
        ):
            status, basic = self.highs.getBasicVariables()
            return None if status.value == _ERROR else basic
        basis = self.highs.getBasis()
        columns, rows = (
            np.flatnonzero(np.array(places, object) == _BASIS_STATUS[BASIC])
            for places in (basis.col_status, basis.row_status)
        )
        return np.concatenate((columns, -1 - rows)).astype(np.int32)


def refuse_time_limit(options: Mapping[str, Any]) -> None:
    """`Model.run` sets that option, so a user's would be lost."""
    if "time_limit" in options:
        raise ValueError("pass time_limit= to the solver itself, not among its options")


def model_for(
    problem: Any, own: Mapping[str, Any], users: Mapping[str, Any], timed: bool = False
) -> Model:
    """Return an empty model for a problem's matrix `A`. The user's options override our own."""
    refuse_time_limit(users)
    tiny = KEEP_TINY if np.abs(problem.A.data).min(initial=1.0) <= 1e-9 else {}
    return Model({**own, **tiny, **users}, timed=timed)


def basis_of(columns: Array, rows: Array) -> Any:
    """Return the `HighsBasis` in which the columns and rows have these places."""
    whole = np.count_nonzero(columns == BASIC) == np.count_nonzero(rows != BASIC)
    return basis_with(_BASIS_STATUS[columns].tolist(), _BASIS_STATUS[rows].tolist(), whole)


def basis_with(columns: list[Any], rows: list[Any], whole: Any) -> Any:
    """Return the `HighsBasis` with these statuses of HiGHS's own.

    Unless it is `whole`, it has lost or gained basic variables, and HiGHS must mend it.
    """
    basis = highspy.HighsBasis()
    basis.col_status, basis.row_status, basis.alien = columns, rows, not whole
    return basis


def floats(values: list[float]) -> Floats:
    """Convert one of the lists that highspy returns."""
    return np.fromiter(values, np.float64, len(values))


def _check(status: Any) -> None:
    if status.value == _ERROR:
        raise Refused("HiGHS refused the model's numbers")
