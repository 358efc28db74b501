"""Keeping a compiled problem and its pruner in step with a model that is being edited."""

from collections.abc import Mapping, Sequence
from itertools import compress
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse

import secateur as sc
from secateur.arrays import Floats, Mask
from secateur.toolkit.expressions import Layout, Sum, compile_sums

from .attachment import Attachment
from .expressions import Expander
from .parts import Bounds, Goal, Rows, Survey, assemble, columns_of, names_of
from .watching import Outline, Watch, read_values, same, watch_constraints, watch_expansion

_FIXED = attrgetter("_fixed")
#: The options that make a backend print its log.
_LOGGING = {"highs": {"output_flag": True}, "scip": {"display/verblevel": 4}}


class Numbers:
    """Some fields of the problem, computed from the Params' present values."""

    def __init__(self, expander: Expander, **sums: Sequence[Sum]) -> None:
        self._leaves, count = expander.leaves, len(expander.leaves)
        layout = Layout([("leaves", at) for at in range(count)], {"leaves": (count,)})
        self._maps = {field: compile_sums(numbers, layout) for field, numbers in sums.items()}
        self._held: bytes | None = None
        self._fields: dict[str, Floats] = {}

    def read(self) -> dict[str, Floats]:
        """Return the fields: the same arrays as last time, where they have not changed."""
        if self._leaves or self._held is None:
            leaves = read_values(self._leaves)
            if (held := leaves.tobytes()) != self._held:
                self._held = None
                for field, mapping in self._maps.items():
                    new, old = mapping({"leaves": leaves}), self._fields.get(field)
                    if old is None or (new is not old and new.tobytes() != old.tobytes()):
                        self._fields[field] = new
                self._held = held
        return self._fields


class Session(Attachment):
    """One model's compiled parts. Each is read again only when something it rests on changes.

    The pruner takes costs, sides, bounds and entries as arrays, so it outlives new Param values,
    bounds and objectives, and the fixing of continuous variables.
    """

    def __init__(self) -> None:
        self._outline: Outline | None = None
        self.variables: list[Any] = []
        self._opened_for: tuple[Any, ...] = ()

    def solve(
        self, model: Any, arguments: Mapping[str, Any], duals: bool, log: bool
    ) -> sc.Solution:
        """Solve the model as it is now, with these arguments of `Pruner`."""
        outline, self._outline = self._outline, None  # After an error, trust nothing.
        self._outline = self._follow(model, outline)
        numbers = self._row_numbers.read() | self._costs.read() | self._limits.read()
        integer = self._pin_fixed(numbers)
        wanted = self.goal.sense, integer.tobytes(), arguments, duals, log
        if wanted != self._opened_for:
            self._opened_for = ()
            self._open(numbers, integer, dict(arguments), duals, log)
            self._opened_for = wanted
        # Backends skip an array that is the problem's own.
        given = {
            field: array[0] if field == "offset" else array
            for field, array in numbers.items()
            if array is not (own := self._own[field]) and array.tobytes() != own.tobytes()
        }
        return self.pruner.solve(given)

    def _follow(self, model: Any, outline: Outline | None) -> Outline:
        first = outline is None
        constraints = [] if outline is None else outline.survey.constraints
        if outline is None or not outline.unchanged():
            outline = Outline(Survey(model))
        survey = outline.survey
        rows_hold = not first and self._row_watch.unchanged()
        new_rows = not (rows_hold and same(survey.constraints, constraints))
        new_goal = first or not (
            survey.objective is self.goal.objective and self._goal_watch.unchanged()
        )
        if new_rows:
            self._read_rows(survey.constraints, self.rows.constraints if rows_hold else [])
        if new_goal:
            curved = not first and self.goal.curvature
            self._read_goal(survey.objective)
            if curved or self.goal.curvature:
                self._opened_for = ()
        new_columns = first
        if new_rows or new_goal:
            variables = columns_of(model, self.rows, self.goal)
            new_columns |= not same(variables, self.variables)
            self.variables = variables
        if new_columns:
            self._names = names_of(self.variables)
        if new_rows or new_columns:
            self._opened_for = ()
        if new_goal or new_columns:
            cost, Q = self.goal.cost(self.variables), self.goal.curvature
            self._costs = Numbers(self._goal_expander, cost=cost, offset=self.goal.offset, Q=Q)
        if new_columns or not (self._bound_watch.unchanged() and self._bounds.domains_unchanged()):
            self._read_bounds()
        return outline

    def _read_rows(self, constraints: list[Any], unedited: list[Any]) -> None:
        """Read the constraints: only the new ones if all others remain, as in a loop of cuts."""
        known = set(map(id, unedited))
        added = [constraint for constraint in constraints if id(constraint) not in known]
        if not known or len(known) + len(added) != len(constraints):
            self._row_expander = Expander(live=True)
            self.rows: Rows = Rows(constraints, self._row_expander)
        else:
            self.rows.extend(added, self._row_expander)
        expander = self._row_expander
        self._row_watch: Watch = watch_expansion(expander, watch_constraints(constraints))
        sums = {"row_lower": self.rows.lower, "row_upper": self.rows.upper}
        self._row_numbers = Numbers(expander, entries=self.rows.entries, **sums)

    def _read_goal(self, objective: Any) -> None:
        self._goal_expander = Expander(live=True)
        self.goal: Goal = Goal(objective, self._goal_expander)
        probe = [] if objective is None else [objective], "_sense"
        self._goal_watch: Watch = watch_expansion(self._goal_expander, probe)

    def _read_bounds(self) -> None:
        expander = Expander(live=True)
        self._bounds: Bounds = Bounds(self.variables, expander)
        probes = [(self.variables, attribute) for attribute in ("_lb", "_ub", "_domain")]
        self._bound_watch: Watch = watch_expansion(expander, *probes)
        self._limits = Numbers(expander, lower=self._bounds.lower, upper=self._bounds.upper)

    def _pin_fixed(self, numbers: dict[str, Floats]) -> Mask:
        """Close the bounds of fixed variables. Return which of the others are integer."""
        flags = bytes(map(_FIXED, self.variables))
        if 1 not in flags:
            return self._bounds.integer
        fixed = np.frombuffer(flags, dtype=bool)
        values = read_values(list(compress(self.variables, flags)))
        for field in ("lower", "upper"):
            numbers[field] = numbers[field].copy()
            numbers[field][fixed] = values
        return self._bounds.integer & ~fixed

    def _open(
        self,
        numbers: dict[str, Floats],
        integer: Mask,
        arguments: dict[str, Any],
        duals: bool,
        log: bool,
    ) -> None:
        problem, places = assemble(
            self.rows, self.variables, self._names, self.goal, integer, numbers
        )
        curved = [self.goal.places(self.variables)] if self.goal.curvature else []
        if self.rows.varying_entries or curved:
            extra = [sc.Parameter(field, numbers[field]) for field in ("entries", "Q")]
            parameters = [*problem.parameters.values(), *extra]
            maps = {
                field: sc.AffineMap(
                    np.zeros(len(own)), {field: sparse.eye_array(len(own))}, ["offset"]
                )
                for field, own in numbers.items()
                if len(own)
            }
            problem = problem.with_parameters(parameters, maps, places, *curved)
        if arguments["backend"] is None and duals and not integer.any() and not curved:
            arguments["backend"] = "highs"  # Others would solve again for the duals.
        self.pruner = sc.Pruner(problem, **arguments)
        if log and integer.any() and self.pruner.backend in _LOGGING:
            arguments["options"] = _LOGGING[self.pruner.backend] | arguments["options"]
            arguments["backend"] = self.pruner.backend
            self.pruner = sc.Pruner(problem, **arguments)
        self._own = numbers
