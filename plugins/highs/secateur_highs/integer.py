"""Solves of a whole MIP, on one HiGHS model."""

from dataclasses import replace
from functools import cached_property, partial
from math import inf
from typing import Any

import highspy
import numpy as np

import secateur as sc
from secateur import Status
from secateur.problems.linear import LinearData
from secateur.toolkit.mip import Care, Outcome, Run, Search, Tactic

from .model import Model, floats, model_for
from .options import VALUES, in_model_units

_NO_HEURISTICS = {
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
}
_PLAIN_TREE = _NO_HEURISTICS | {
    "mip_pscost_minreliable": 0,
    "mip_allow_cut_separation_at_nodes": False,
    "mip_allow_restart": False,
}
_NO_PRESOLVE = _PLAIN_TREE | {"presolve": "off"}
#: A restart repeats the root's cutting, and sub-MIPs repeat presolve: counts show little of either.
TACTICS = (
    Tactic({}, per_run=600, per_iteration=3.0),
    Tactic(_NO_HEURISTICS, per_run=300, per_iteration=2.0),
    Tactic(_PLAIN_TREE, per_run=300, per_iteration=1.0),
    Tactic(_NO_PRESOLVE, per_run=210, per_iteration=3.0),
)
_NODE_LIMIT, _NO_NODE_LIMIT = "mip_max_nodes", 2**31 - 1
_GAP, _TARGET = "mip_rel_gap", "objective_target"
#: The options by which a user says when a search ends.
_LIMITS = {_NODE_LIMIT, _GAP, *VALUES, "mip_max_leaves", "mip_max_improving_sols"}
_JUMP = "mip_heuristic_run_feasibility_jump"
_TOLERANCES = ("mip_feasibility_tolerance", "primal_feasibility_tolerance")
_FEASIBLE = 2
#: After a search of fewer iterations than this, the feasibility jump is not worth its few ms.
QUICK = 500
#: With more than this share of the variables fixed, presolve stays on.
FIXED = 0.1


def search(problem: sc.LinearProblem, settings: sc.Settings) -> Search:
    """Return the full solver of a MIP."""
    tactics = TACTICS[:1] if _NODE_LIMIT in settings.options else TACTICS
    guessing = settings if _LIMITS.isdisjoint(settings.options) else replace(settings, gap=0.0)
    return Search(problem, partial(MipModel, settings), tactics, guessing, "highs")


class MipModel:
    """HiGHS's branch and bound, on one kept model."""

    def __init__(self, settings: sc.Settings, problem: sc.LinearProblem, care: Care) -> None:
        self._problem = problem
        # The LPs that check an answer are not the user's to set up.
        self._users = users = dict(settings.options) if problem.integer.any() else {}
        in_model_units(users, 1.0, 0.0)  # Refuses what is no number.
        if care.tolerance:
            name = _TOLERANCES[0 if problem.integer.any() else 1]
            users[name] = min(users.get(name, inf), care.tolerance)
        if not (care.presolve and problem.integer.any()):
            users["presolve"] = "off"
        self._model = model_for(problem, {_GAP: settings.gap, "mip_abs_gap": 0.0}, users)
        self._usual = {name: self._model.highs.getOptionValue(name)[1] for name in _NO_PRESOLVE}
        self._quick, self._gap, self._aim = False, settings.gap, (-inf, settings.gap)
        self._held: LinearData | None = None
        self._tactic: Any = None  # An LP never has one.

    @cached_property
    def _loaded(self) -> Model:
        """The model, loaded on first use: a pruner may never need it."""
        self._model.load_problem(self._problem, self._problem.defaults)
        return self._model

    def _load(self, run: Run) -> None:
        model, data, users = self._loaded, run.data, self._users
        model.set_cost(data.cost)
        model.highs.changeObjectiveOffset(float(data.offset))
        if not data.same_limits(self._held):
            self._held = None
            model.set_bounds(data.lower, data.upper)
            model.set_sides(data.row_lower, data.row_upper)
            self._held = data
        tactic, guessing = run.settings, run.gap is not None
        if tactic is _NO_PRESOLVE and (guessing or (data.lower == data.upper).mean() > FIXED):
            tactic = _PLAIN_TREE
        if tactic is not self._tactic:
            self._tactic = None  # In case of Ctrl-C.
            for name, value in {**self._usual, **tactic, **users}.items():
                model.set_option(name, value)
            self._tactic = tactic
        if (aim := (run.target, self._gap if run.gap is None else run.gap)) != self._aim:
            model.set_option(_TARGET, aim[0])
            model.set_option(_GAP, aim[1])
            self._aim = aim
        if _NODE_LIMIT not in users:
            model.set_option(_NODE_LIMIT, min(run.nodes or _NO_NODE_LIMIT, _NO_NODE_LIMIT))
        if _JUMP not in users:  # It finds a first point, at the cost of a small search.
            needed = run.start is None and not guessing
            model.set_option(_JUMP, needed and (run.seconds < inf or not self._quick))

    def __call__(self, run: Run) -> Outcome:
        self._load(run)
        model, highs, start = self._model, self._model.highs, run.start
        restated = in_model_units(self._users, run.unit, run.offset)
        for name, value in restated.items():
            model.set_option(name, value)
        highs.clearSolver()
        if start is not None:
            highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start)
        status, info = model.run(run.seconds), highs.getInfo()
        self._quick = model.iterations < QUICK if run.gap is None else self._quick
        if highs.getModelStatus() == highspy.HighsModelStatus.kUnboundedOrInfeasible:
            status = Status.UNBOUNDED
        found = info.primal_solution_status == _FEASIBLE
        x = floats(highs.getSolution().col_value) if found else None
        bound = info.mip_dual_bound if info.mip_node_count >= 0 else -inf
        cutoff = restated.get("objective_bound", inf)
        best = info.objective_function_value if found else inf
        if best >= cutoff < inf and status in (Status.OPTIMAL, Status.INFEASIBLE):
            status, bound = Status.LIMIT, cutoff  # All that it proved is that nothing is better.
        return Outcome(status, x, bound, max(info.mip_node_count, 0), model.iterations)
