"""Keeping a model's compiled parts in step with it, by reading again what each edit touched."""

from collections.abc import Callable
from functools import partial
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np
from pyomo.core import Constraint, Objective

from secateur.arrays import Floats, Indices, Mask

from .expressions import Expander
from .numbers import Numbers, values_of
from .parts import Bounds, Columns, Goal, Rows
from .structure import Selection
from .survey import is_within, sole
from .watching import Outline, Watch, watch_expansion

#: Alters the lists of active constraints and objectives.
Override = Callable[[list[Any], list[Any]], tuple[list[Any], list[Any]]]

#: What was read is kept, in use or not, until it outgrows the first reading by this factor.
GROWTH = 4


class Reading:
    """One model's parts. After an exception it is of no further use.

    Attributes:
        selection: The problem's structure.
        constraints: The active constraints, in the order of its rows.
        awake: Their rows, or None if there are no others. A constraint that is switched off may
            rest in the problem as a row without sides, which spares the backend a new matrix.
    """

    def __init__(self, model: Any) -> None:
        self.model, self._outline = model, Outline(model)
        self._columns = columns = Columns()
        self._rows = rows = Rows(Expander(live=True), columns)
        self._bounds = bounds = Bounds(Expander(live=True), columns)
        self._sides = Numbers(
            rows.expander, A=rows.entries, row_lower=rows.lower, row_upper=rows.upper
        )
        self._limits = Numbers(bounds.expander, lower=bounds.lower, upper=bounds.upper)
        self.constraints: list[Any] = []
        self.awake: Indices | None = None
        self._active: list[Any] = []
        self._listed: list[Any] = []
        self._row_of: dict[Any, int] = {}
        self._expressions: list[tuple[Any, Any]] = []
        self._volatile: list[Any] = []
        self._row_watch = Watch()
        self._first_size = 0

    @property
    def overgrown(self) -> bool:
        return self._size() > GROWTH * max(self._first_size, 5000)

    def _size(self) -> int:
        rows, leaves = self._rows, self._bounds.expander.leaves
        return len(rows.names) + len(rows.slots) + len(self._columns.names) + len(leaves)

    def update(self, override: Override | None) -> tuple[dict[str, Floats], Mask]:
        """Catch up with the model. Return the problem's numbers, and which columns are integer."""
        first = not self._first_size
        if not first and not self._outline.unchanged():
            self._outline = Outline(self.model)
        constraints, objectives = self._outline.active(Constraint), self._outline.active(Objective)
        if override:
            constraints, objectives = override(constraints, objectives)
        objective, moved = sole(objectives), self._follow_rows(constraints)
        new_goal = first or objective is not self.goal.objective or bool(self._goal_watch.edited())
        if new_goal:
            self._read_goal(objective)
            moved = True
        if edited := self._bounds.edited():
            self._bounds.read(edited)
        if moved:
            self._select(new_goal)
        if moved or edited:
            columns = itemgetter(self.selection.slots)
            self._limits.arrange(lower=columns, upper=columns)
            self._integer: Mask = columns(np.array(self._bounds.integer, dtype=bool))
        if first:
            self._first_size = self._size() + 1
        numbers = self._sides.read() | self._costs.read() | self._limits.read()
        return numbers, self._pin_fixed(numbers)

    def _follow_rows(self, constraints: list[Any]) -> bool:
        """Read the constraints that are new or edited. Return whether the rows have changed."""
        rows, row_of = self._rows, self._row_of
        edited = [each for each, expression in self._expressions if each._expr is not expression]
        edited += self._volatile
        if grounds := self._row_watch.edited():
            keys = rows.expander.shaken_by(grounds)
            edited += [each for each, row in row_of.items() if rows.grounds.get(row) in keys]
        elif not edited and constraints == self._active:
            return False
        for constraint in edited:
            row_of.pop(constraint, None)
        if edited:
            self._expressions = [pair for pair in self._expressions if pair[0] in row_of]
            self._volatile = []
        if unread := [each for each in constraints if each not in row_of]:
            start = len(rows.names)
            rows.extend(unread)
            row_of.update(zip(unread, range(start, len(rows.names)), strict=True))
            self._expressions += [(each, each._expr) for each in unread if hasattr(each, "_expr")]
            # The rows of a compiled matrix have no expression, and are edited in place.
            self._volatile += [each for each in unread if not hasattr(each, "_expr")]
        if unread or grounds:
            self._row_watch = watch_expansion(rows.expander)
        self._active = constraints
        return True

    def _read_goal(self, objective: Any) -> None:
        goal = Goal(objective, Expander(live=True), self._columns)
        self.goal: Goal = goal
        self._costs = Numbers(goal.expander, cost=goal.cost, offset=goal.offset, Q=goal.curvature)
        probes = [] if objective is None else [([objective], "sense"), ([objective], "expr")]
        self._goal_watch: Watch = watch_expansion(goal.expander, *probes)

    def _list_rows(self, resting: bool, new_goal: bool) -> None:
        """Choose the problem's rows. A backend follows fastest if new ones come last."""
        row_of, new, top = self._row_of, dict.fromkeys(self._active, True), self.model.model()
        listed = [
            each
            for each in self._listed
            if new.pop(each, False) or (resting and each in row_of and is_within(each, top))
        ]
        self._listed = self.constraints = listed = [*listed, *new]
        self.awake = None
        if len(listed) > len(self._active):
            flags = list(map(set(self._active).__contains__, listed))
            self.awake, self.constraints = np.flatnonzero(flags), list(compress(listed, flags))
        chosen = np.fromiter(map(row_of.__getitem__, listed), np.int64, len(listed))
        if new_goal or not np.array_equal(chosen, self.selection.rows):
            self.selection: Selection = Selection(self._rows, chosen, self.goal, self._columns)

    def _select(self, new_goal: bool) -> None:
        self._list_rows(True, new_goal)
        if self.awake is not None and not (
            2 * len(self.awake) > len(self._listed) and self.selection.all_used_by(self.awake)
        ):
            self._list_rows(False, False)
        selection, awake = self.selection, self.awake
        size = len(selection.slots)

        def by_row(absent: float, sides: Floats) -> Floats:
            if awake is None:
                return sides[selection.rows]
            arranged = np.full(len(selection.rows), absent)
            arranged[awake] = sides[selection.rows[awake]]
            return arranged

        lower, upper = partial(by_row, -np.inf), partial(by_row, np.inf)
        self._sides.arrange(A=itemgetter(selection.entries), row_lower=lower, row_upper=upper)

        def by_column(costs: Floats) -> Floats:
            return np.bincount(selection.costed, costs, size).astype(np.float64, copy=False)

        self._costs.arrange(cost=by_column, offset=np.copy, Q=np.copy)

    def _pin_fixed(self, numbers: dict[str, Floats]) -> Mask:
        """Close the bounds of fixed variables. Return which columns are integer."""
        variables = self.selection.variables
        flags = [variable._fixed for variable in variables]
        if not any(flags):
            return self._integer
        fixed = np.frombuffer(bytes(flags), dtype=bool)
        values = values_of(list(compress(variables, flags)))
        for field in ("lower", "upper"):
            numbers[field] = numbers[field].copy()
            numbers[field][fixed] = values
        integer = self._integer & ~fixed
        if integer.any():  # Then a variable fixed at a whole number may stay as it is.
            integer[fixed] = self._integer[fixed] & (values == values.round())
        return integer
