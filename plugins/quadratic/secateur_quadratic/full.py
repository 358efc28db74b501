"""Solves of a whole QP. A solver's word is never taken: only what is proved is called optimal."""

from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np

import secateur as sc
from secateur import Status
from secateur.arrays import Array, Floats
from secateur.problems.linear import LinearData

from .condensed import MAX_FREEDOM, Condensed
from .dense import CALL, ActiveSet
from .face import Polisher, places_of
from .interior import Interior
from .scaled import Judged, Scaled, Units
from .verdicts import Verdicts

#: DAQP goes first up to this many columns; or up to the next, if the matrices are well filled.
SMALL, SMALL_IF_FILLED = 150, 1000
#: It is never given dense matrices with more entries than this.
MAX_ENTRIES = 4_000_000
#: So few rows cost PIQP little, however well they are filled.
FEW_ROWS = 100
POLISH_ROUNDS = 8


def suits_daqp(problem: sc.QuadraticProblem) -> bool:
    m, n = problem.A.shape
    filled = max(problem.Q.nnz / n, problem.A.nnz / max(m, FEW_ROWS)) / n
    return n * (n + m) <= MAX_ENTRIES and n <= (SMALL_IF_FILLED if filled > 0.1 else SMALL)


def suits_condensing(problem: sc.QuadraticProblem, data: LinearData) -> bool:
    """Whether equations leave few directions free, and determine columns that have curvature."""
    freedom = problem.size - np.count_nonzero(data.row_lower == data.row_upper)
    curved = np.count_nonzero(np.diff(problem.Q.indptr))
    return bool(0 < freedom <= min(MAX_FREEDOM, curved / 1.5)) and not suits_daqp(problem)


class FullSolver:
    """Keeps one warm solver, in the units of the first instance for as long as those serve.

    Attributes:
        places: Where the variables were in the last optimum.
    """

    def __init__(self, problem: sc.QuadraticProblem, settings: sc.Settings) -> None:
        self._variant, self._plugins = settings.variant, settings.plugins
        self.polisher = Polisher()
        self.places: Array | None = None
        self.spent = 0
        self._qp: Scaled | None = None
        self._nearly: tuple[Scaled, Judged] | None = None
        self.follow(problem)

    def follow(self, problem: sc.QuadraticProblem) -> None:
        """Go on with other entries in Q or A."""
        self.problem = problem
        self._qp = self._qp and self._qp.following(problem)
        self._engine: ActiveSet | Condensed | Interior | None = None
        self._verdicts, self._solves = Verdicts(problem, self._plugins), 0

    def effort(self) -> float:
        return self.spent + self.polisher.effort

    def scaled(self, data: LinearData) -> Scaled:
        """Return the scaled problem. If it has no units yet, they are this instance's."""
        if self._qp is None:
            self._qp = Scaled(self.problem, Units.of(self.problem, data))
        return self._qp

    def solve(self, data: LinearData, seconds: float) -> sc.Solution:
        if seconds <= 0:
            return sc.Solution(Status.LIMIT)
        deadline, qp = perf_counter() + seconds, self._qp or self.scaled(data)
        if self._engine is None or (self._solves == 2 and isinstance(self._engine, Interior)):
            self._engine = self._first_engine(qp, data, self._engine)
        engine, self._solves, self._nearly = self._engine, self._solves + 1, None
        found = self._attempt(qp, engine, data, deadline)
        if found is None or found.faults:
            return self._persist(qp, data, found, deadline)
        self.places = found.marks[0]
        return qp.solution(found, data.offset, engine.iterations)

    def _first_engine(
        self, qp: Scaled, data: LinearData, warm: Interior | None
    ) -> ActiveSet | Condensed | Interior:
        if not self._variant and suits_condensing(self.problem, data):
            equations = np.flatnonzero(data.row_lower == data.row_upper)
            if condensed := Condensed.find(qp.Q, qp.A, equations):
                return condensed
        # A large active set is slow to build, and pays only if the matrices stay.
        data = self.problem.defaults
        bounded = np.count_nonzero(np.isfinite(data.lower) | np.isfinite(data.upper))
        few = qp.n <= SMALL or bounded + qp.m <= SMALL
        pays = suits_daqp(self.problem) and (few or self._solves >= 2)
        if self._variant == "daqp" or (pays and not self._variant):
            return ActiveSet(qp.Q, qp.A, self.places)
        return warm or Interior(qp.Q, qp.A)

    def _attempt(
        self, qp: Scaled, engine: Any, data: LinearData, deadline: float, leeway: float = 1.0
    ) -> Judged | None:
        numbers = qp.numbers(data)
        point = engine.solve(numbers, deadline - perf_counter())
        self.spent += engine.effort + CALL
        if point is None:
            return None
        found = qp.judge(numbers, point.copy(), leeway)
        if not found.faults or perf_counter() > deadline:
            return found
        rough, found = found, self._polish(qp, numbers, point, deadline, leeway)
        if found.faults and isinstance(engine, Interior) and engine.converged:
            self._nearly = qp, rough
            finer = engine.refine(numbers, point, deadline - perf_counter())
            self.spent += engine.effort
            if finer is not None and (found := qp.judge(numbers, finer.copy(), leeway)).faults:
                found = self._polish(qp, numbers, finer, deadline, leeway)
        return found

    def _polish(
        self, qp: Scaled, numbers: Floats, point: Floats, deadline: float, leeway: float
    ) -> Judged:
        places = places_of(point, numbers)
        return self.polisher.polish(qp, numbers, point, places, POLISH_ROUNDS, deadline, leeway)

    def _persist(
        self, qp: Scaled, data: LinearData, found: Judged | None, deadline: float
    ) -> sc.Solution:
        """Find out whether there is an optimum at all, and then try everything else."""
        assert self._engine is not None
        work = self._engine.iterations
        if isinstance(self._engine, ActiveSet) and found is not None:
            self._engine = None  # It takes limits that were once equal for an equation.
        if perf_counter() > deadline:
            return sc.Solution(Status.LIMIT, work=work)
        self.spent += 20 * CALL
        if verdict := self._verdicts.reach(data, deadline):
            verdict.work = work
            if verdict.status is not Status.FAILED:
                return verdict
        if isinstance(self._engine, Condensed):  # There is an optimum, and it found none.
            self._engine = Interior(qp.Q, qp.A)
        leeway, tried = 1.0 if verdict else np.inf, list[Units]()
        for attempt in range(3):
            units = self._zoomed(qp, data, found) if attempt == 2 else None
            units = units or Units.of(self.problem, data, rounded=not attempt)
            if any(map(units.resemble, tried)):
                continue
            tried.append(units)
            qp = qp if units.resemble(qp.units) else Scaled(self.problem, units)
            for engine in self._all_engines(qp):
                latest = self._attempt(qp, engine, data, deadline, leeway)
                work += engine.iterations
                if latest is not None and not latest.faults:
                    if qp is not self._qp:
                        self._qp, self._engine = qp, None
                    self.places = latest.marks[0]
                    return qp.solution(latest, data.offset, work)
                if perf_counter() > deadline:
                    return sc.Solution(Status.LIMIT, work=work)
                found = latest or found
        if verdict or self._nearly is None:
            return sc.Solution(Status.FAILED, work=work)
        # There is an optimum, but rounded data can leave faces too nearly tied to tell apart.
        nearly = self._nearly[0].solution(self._nearly[1], data.offset, work)
        nearly.status, nearly.evidence = Status.APPROXIMATE, None
        return nearly

    def _all_engines(self, qp: Scaled) -> Iterator[ActiveSet | Interior]:
        fits = qp.n * (qp.n + qp.m) <= MAX_ENTRIES
        if first := fits and suits_daqp(self.problem):
            yield ActiveSet(qp.Q, qp.A)
        yield Interior(qp.Q, qp.A, 1e-12)
        yield Interior(qp.Q, qp.A, 1e-7)
        if fits and not first:
            yield ActiveSet(qp.Q, qp.A)

    def _zoomed(self, qp: Scaled, data: LinearData, found: Judged | None) -> Units:
        """Return units in which the best point so far is of size 1."""
        size: Floats | float = 0.0 if found is None else np.abs(found.point[0, : qp.n]).max()
        units = qp.units.variables[0] * (size if 1e-30 < size < 1e30 else 2.0**10)
        return Units.weighed(units, data.cost, qp.diagonal)
