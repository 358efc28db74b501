"""The LP relaxation of a MIP, kept warm for all that solve its stream."""

from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats
from ...contracts.offer import Settings
from ...contracts.shared import Shared
from ...contracts.solution import Solution, Status
from ...dispatch.binding import Request
from ...dispatch.registry import PluginError
from ...problems.linear import LinearData, LinearProblem
from ...solving.engine import Engine
from .fixing import DualBound
from .models import alike
from .region import Region

#: The work of solving an LP, beyond its iterations.
LP_WORK = 10


class Relaxed(NamedTuple):
    """An instance, what its relaxation proves, its optimum if it has one, and the work it took."""

    region: Region
    dual: DualBound
    x: Floats | None
    work: int


class WarmLp:
    """Solves MIPs without their integrality, on the best backend for LPs. It follows any change."""

    def __init__(self, plugins: Any) -> None:
        self._request = Request(None, Settings(fixing=True), plugins)
        self._problem: LinearProblem | None = None
        self._engine: Engine | None = None
        self._transposed: tuple[Any, Any] | None = None

    @classmethod
    def of(cls, shared: Shared, plugins: Any, purpose: str = "relaxation") -> "WarmLp":
        """Return the stream's LP for a purpose. Each has a basis of its own."""
        lp: WarmLp = shared.tools.get(purpose) or shared.tools.setdefault(purpose, cls(plugins))
        return lp

    @property
    def cold(self) -> bool:
        """Whether it has yet to solve anything."""
        return self._engine is None

    def solve(self, problem: LinearProblem, data: LinearData, seconds: float) -> Solution:
        """Solve an instance. The status is `FAILED` if no backend takes it."""
        held = self._problem
        if held is not problem and not (
            held and held.sign == problem.sign and alike(held, problem)
        ):
            self._take(problem)
        if self._engine is None:
            return Solution(Status.FAILED)
        self._engine.time_limit = seconds
        try:
            solution = self._engine.solve(data._asdict())
        except ValueError:  # It refuses the numbers, which a search may still take.
            return Solution(Status.FAILED)
        solution.work += LP_WORK
        return solution

    def relax(self, region: Region, seconds: float) -> Relaxed:
        """Solve an instance, and derive a bound that holds however well that went."""
        A, solution = region.problem.A, self.solve(region.problem, region.data, seconds)
        duals, x = np.zeros(A.shape[0]), None
        if solution.status is Status.OPTIMAL:
            duals, x = getattr(solution, "duals", duals), solution.x
        if self._transposed is None:
            transposed = A.T.tocsr()
            self._transposed = transposed, abs(transposed)
        return Relaxed(region, DualBound.of(region, self._transposed, duals), x, solution.work)

    def _take(self, problem: LinearProblem) -> None:
        lp, self._problem, self._transposed = problem.altered(integer=False), None, None
        try:
            if self._engine is None:
                self._engine = Engine(lp, self._request, np.inf)
            else:
                self._engine.follow(lp)
        except PluginError:
            self._engine = None
        self._problem = problem
