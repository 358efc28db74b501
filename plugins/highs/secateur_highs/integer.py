"""Solves of a whole MIP, on one HiGHS model."""

from functools import cached_property
from math import inf
from typing import Any

import highspy
import numpy as np

import secateur as sc
from secateur import Status
from secateur.arrays import Floats
from secateur.problems.linear import LinearData
from secateur.toolkit.mip.search import STRICT_TOLERANCE, Outcome, Search
from secateur.toolkit.mip.tactics import Tactic

from .model import Model, floats, model_for

_NO_HEURISTICS = {
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
}
_PLAIN_TREE = _NO_HEURISTICS | {
    "mip_pscost_minreliable": 0,
    "mip_allow_cut_separation_at_nodes": False,
}
_NO_RESTARTS = _PLAIN_TREE | {"mip_allow_restart": False}
#: A restart repeats the root's cutting, and sub-MIPs repeat presolve: counts show little of either.
TACTICS = (
    Tactic({}, per_run=600, per_iteration=3.0),
    Tactic(_NO_HEURISTICS, per_run=300, per_iteration=2.0),
    Tactic(_PLAIN_TREE, per_run=300, per_iteration=2.0),
    Tactic(_NO_RESTARTS, per_run=300, per_iteration=1.0),
)
_NODE_LIMIT, _NO_NODE_LIMIT = "mip_max_nodes", 2**31 - 1
_JUMP = "mip_heuristic_run_feasibility_jump"
_FEASIBLE = 2


class HighsSearch(Search):
    """HiGHS's branch and bound."""

    def __init__(self, problem: sc.LinearProblem, settings: sc.Settings) -> None:
        self._users = users = settings.options
        super().__init__(problem, TACTICS[:1] if _NODE_LIMIT in users else TACTICS, settings.timed)
        gaps = {"mip_rel_gap": settings.gap, "mip_abs_gap": 0.0}
        self._model = model_for(self.lifted, gaps, users)
        self._usual = {name: self._model.highs.getOptionValue(name)[1] for name in _NO_RESTARTS}
        self._has_run = False
        self._held: LinearData | None = None

    @cached_property
    def model(self) -> Model:
        """The model, loaded on first use: a pruner may never need it."""
        self._model.load_problem(self.lifted, self.lifted.defaults)
        return self._model

    def load(self, data: LinearData) -> None:
        model = self.model
        model.set_cost(data.cost)
        model.highs.changeObjectiveOffset(float(data.offset))
        if not data.same_limits(self._held):
            model.set_bounds(data.lower, data.upper)
            model.set_sides(data.row_lower, data.row_upper)
            self._held = data

    def adopt(self, settings: Any) -> None:
        for name, value in {**self._usual, **settings, **self._users}.items():
            self._model.set_option(name, value)

    def tighten(self) -> bool:
        name = "mip_feasibility_tolerance"
        if name not in self._users:
            self._model.set_option(name, STRICT_TOLERANCE)
        return name not in self._users

    def run(self, start: Floats | None, nodes: int | None, seconds: float) -> Outcome:
        model, highs = self.model, self.model.highs
        if _NODE_LIMIT not in self._users:
            model.set_option(_NODE_LIMIT, min(nodes or _NO_NODE_LIMIT, _NO_NODE_LIMIT))
        if _JUMP not in self._users:  # It finds a first point, at the cost of a small search.
            model.set_option(_JUMP, start is None and (seconds < inf or not self._has_run))
        self._has_run = True
        highs.clearSolver()
        if start is not None:
            highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start)
        status, info = model.run(seconds), highs.getInfo()
        if highs.getModelStatus() == highspy.HighsModelStatus.kUnboundedOrInfeasible:
            status = Status.UNBOUNDED
        found = info.primal_solution_status == _FEASIBLE
        x = floats(highs.getSolution().col_value) if found else None
        searched = info.mip_node_count >= 0
        bound = info.mip_dual_bound if searched else -inf
        gap = info.objective_function_value - bound
        return Outcome(status, x, bound, gap, max(info.mip_node_count, 0), model.iterations)
