"""CVXPY's compiled program as a problem of ours, and our solutions as its answers."""

import copy
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from itertools import chain, compress, product
from math import inf, prod
from typing import Any

import numpy as np
from cvxpy import settings
from cvxpy.reductions.solution import Solution as Answer
from scipy import sparse

import secateur as sc
from secateur.arrays import Floats, Indices, Mask

from .parameters import Inputs
from .terms import CONSTANT, Terms, terms_of

STATUSES = {
    sc.Status.OPTIMAL: settings.OPTIMAL,
    sc.Status.APPROXIMATE: settings.OPTIMAL_INACCURATE,
    sc.Status.UNVERIFIED: settings.OPTIMAL_INACCURATE,
    sc.Status.LIMIT: settings.USER_LIMIT,
    sc.Status.INFEASIBLE: settings.INFEASIBLE,
    sc.Status.UNBOUNDED: settings.UNBOUNDED,
    sc.Status.FAILED: settings.SOLVER_ERROR,
}
_FINITE_FIELDS = ("cost", "offset", "entries", "Q")


class Translation:
    """A program's columns in another order, with its rows of one entry turned into bounds.

    Args:
        program: What CVXPY's compiler made.
        variables: A name for each of its variables, by id, in the order of the columns.
        constraints: A name for each of its constraints, by id.
        inputs: Its Parameters. None puts their present values in.
        sense: The user's. The program itself always minimises.
        declared: Whether values must be checked against the Parameters' attributes.

    Attributes:
        columns: Our column for each of the program's.
        continuous: Whether no variable is integer.
    """

    def __init__(
        self,
        program: Any,
        variables: Mapping[int, str],
        constraints: Mapping[int, str],
        inputs: Inputs | None = None,
        sense: str = "min",
        declared: bool = False,
    ) -> None:
        self._inputs, self._maps = inputs, dict[str, Any]()
        self._sign = 1.0 if sense == "min" else -1.0
        self._count, size = program.constr_size, program.x.size
        names = self._order_columns(program, variables)
        self._address(program)
        self._equal = np.arange(self._count) < program.cone_dims.zero
        self._boolean = self._flags(program.x.boolean_idx)
        integer = self._boolean | self._flags(program.x.integer_idx)
        self.continuous = not integer.any()

        P, goal, entries, sides = terms_of(program, inputs is not None)
        self._structure = _outline(program), (P, entries) if inputs is None else None
        # Each row becomes `entries @ x <= side` or `== side`, the way round that it was written.
        entries = entries.times(np.where(self._equal, 1.0, -1.0)[entries.rows])
        entries = entries._replace(columns=self.columns[entries.columns])
        self._find_bounds(entries, integer)
        numbers = self._limits(sides) | self._costs(goal)

        rows = _positions(self._rows, np.arange(len(self._rows)), self._count)
        entries = entries._replace(rows=rows[entries.rows])
        A, places = self._matrix("entries", entries.where(entries.rows >= 0), len(self._rows))
        numbers |= {"A": A, "integer": integer, "sense": sense, "names": names}
        blocks = (entry_names(constraints[row.id], row.shape, "F") for row in program.constraints)
        numbers["row_names"] = list(compress(chain.from_iterable(blocks), (rows >= 0).tolist()))
        varying = [places]
        self.problem: sc.LinearProblem | sc.QuadraticProblem
        if len(P.rows):
            P = P._replace(rows=self.columns[P.rows], columns=self.columns[P.columns])
            Q, places = self._matrix(
                "Q", Terms.joined(P, P.transposed()).times(self._sign / 2), size
            )
            self.problem = sc.QuadraticProblem(Q, **numbers)
            varying.append(places)
        else:
            self.problem = sc.LinearProblem(**numbers)
        if inputs is not None:
            finite = {n for f in _FINITE_FIELDS if f in self._maps for n in self._maps[f].inputs}
            parameters = inputs.parameters(finite, declared)
            self.problem = self.problem.with_parameters(parameters, self._maps, *varying)

    def renewed(self, program: Any) -> "tuple[Translation, dict[str, Floats]] | None":
        """Restate another program, at its present values, as an instance of the same problem.

        Return None unless only its costs and sides differ. Else also return its own translation.
        """
        outline, matrices = self._structure
        if matrices is None or _outline(program) != outline:
            return None
        P, goal, entries, sides = terms_of(program, False)
        if not (P.equals(matrices[0]) and entries.equals(matrices[1])):
            return None
        other, own = copy.copy(self), self.problem.defaults
        other._address(program)
        numbers = self._limits(sides) | self._costs(goal)
        return other, {
            field: array for field, array in numbers.items() if (array != getattr(own, field)).any()
        }

    def _order_columns(self, program: Any, variables: Mapping[int, str]) -> list[str]:
        """Put each variable's entries row by row, as NumPy does. Return the columns' names."""
        self.columns, names = np.empty(program.x.size, dtype=np.int64), list[str]()
        for key, name in variables.items():
            first, shape = program.var_id_to_col[key], program.id_to_var[key].shape
            own = entry_names(name, shape, "C")
            places = np.arange(len(names), len(names) + len(own)).reshape(shape)
            self.columns[first : first + len(own)] = places.ravel(order="F")
            names += own
        if len(set(names)) < len(names):  # CVXPY lets variables share a name.
            uses = Counter(names)
            return [f"{name}#{at}" if uses[name] > 1 else name for at, name in enumerate(names)]
        return names

    def _address(self, program: Any) -> None:
        """Note the ids that answers go to, and where each constraint's rows lie."""
        self._id, self._spans, start = program.x.id, dict[int, int | slice](), 0
        for constraint in program.constraints:
            size = constraint.size
            self._spans[constraint.id] = start if size == 1 else slice(start, start + size)
            start += size

    def _flags(self, chosen: Any) -> Mask:
        flags = np.zeros(len(self.columns), dtype=bool)
        flags[self.columns[np.array(chosen, dtype=np.int64).ravel()]] = True
        return flags

    def _find_bounds(self, entries: Terms, integer: Mask) -> None:
        """Choose the first inequality on each side of a variable alone. The others stay rows."""
        alone = np.bincount(entries.rows, minlength=self._count) == 1
        single = entries.where((alone & ~self._equal)[entries.rows] & (entries.slots == CONSTANT))
        # Dividing could leave an integer's bound just short of a whole number.
        exact = ~integer[single.columns] | (np.abs(single.factors) == 1)
        single = single.where(exact & ~self._boolean[single.columns])
        single = single.where(single.rows.argsort())
        _, first = np.unique(2 * single.columns + (single.factors > 0), return_index=True)
        self._bounds = single.where(first)
        stays = np.ones(self._count, dtype=bool)
        stays[self._bounds.rows] = False
        self._rows = stays.nonzero()[0]

    def _limits(self, sides: Terms) -> dict[str, Any]:
        sides = sides.times(np.where(self._equal, -1.0, 1.0)[sides.rows])

        def field(name: str, unset: Floats, rows: Indices, places: Indices, by: Any) -> Floats:
            """Give these places the sides of these rows, divided by something."""
            divisors = np.ones(self._count)
            divisors[rows], unset[places] = by, 0.0
            at = _positions(rows, places, self._count)[sides.rows]
            terms = sides._replace(rows=at, factors=sides.factors / divisors[sides.rows])
            return self._vector(name, unset, terms.where(at >= 0))

        count, rows = len(self._rows), self._rows
        equations = self._equal[rows].nonzero()[0]
        limits = {
            "row_lower": field("row_lower", np.full(count, -inf), rows[equations], equations, 1),
            "row_upper": field("row_upper", np.full(count, inf), rows, np.arange(count), 1),
        }
        for name, sign, flagged in (("lower", -1, 0.0), ("upper", 1, 1.0)):
            own = self._bounds.where(sign * self._bounds.factors > 0)
            unset = np.where(self._boolean, flagged, sign * inf)
            limits[name] = field(name, unset, own.rows, own.columns, own.factors)
        return limits

    def _costs(self, goal: Terms) -> dict[str, Any]:
        size, goal = len(self.columns), goal.times(self._sign)
        cost, offset = goal.where(goal.rows < size), goal.where(goal.rows == size)
        cost = cost._replace(rows=self.columns[cost.rows])
        return {
            "cost": self._vector("cost", np.zeros(size), cost),
            "offset": self._vector("offset", np.zeros(1), offset._replace(rows=offset.columns))[0],
        }

    def _vector(self, field: str, start: Floats, terms: Terms) -> Floats:
        """Add the constant terms to `start`, by row. The others make the field's map."""
        fixed = terms.slots == CONSTANT
        constant = start + np.bincount(terms.rows[fixed], terms.factors[fixed], len(start))
        if self._inputs is not None and not fixed.all():
            rows, _, slots, factors = terms.where(~fixed)
            if (mapping := self._inputs.map(constant, rows, slots, factors)).inputs:
                self._maps[field] = mapping
        return constant

    def _matrix(self, field: str, terms: Terms, height: int) -> tuple[Any, Any]:
        """Return a matrix, and the places of the entries that the field's map sets, if any."""
        shape, varies = (height, len(self.columns)), terms.slots != CONSTANT
        if self._inputs is None or not varies.any():
            return sparse.csr_array((terms.factors, (terms.rows, terms.columns)), shape), None
        flat = terms.rows * shape[1] + terms.columns
        # A part of Q need not be convex, so its map sets all of it.
        mapped = np.isin(flat, flat[varies]) | (field == "Q")
        unique, at = np.unique(flat[mapped], return_inverse=True)
        entries = self._vector(field, np.zeros(len(unique)), terms.where(mapped)._replace(rows=at))
        places = np.divmod(unique, shape[1])
        if field == "Q" and field in self._maps:
            return sparse.csr_array(shape), places
        if field in self._maps:
            entries = np.nan_to_num(self._maps[field](self._inputs.values), nan=1.0)
        rest = terms.where(~mapped)
        at_all = np.r_[rest.rows, places[0]], np.r_[rest.columns, places[1]]
        return sparse.csr_array((np.r_[rest.factors, entries], at_all), shape), places

    def answer(self, solution: sc.Solution) -> Answer:
        """Restate a solution for CVXPY's chain of reductions."""
        status, notes = STATUSES[solution.status], {settings.NUM_ITERS: solution.work}
        if solution.status in (sc.Status.INFEASIBLE, sc.Status.UNBOUNDED) or not solution.has_x:
            return Answer(status, -inf if status == settings.UNBOUNDED else inf, {}, {}, notes)
        duals = {}
        if self.continuous and "duals" in solution.details:
            prices, bounds = np.empty(self._count), self._bounds
            prices[self._rows] = -self._sign * solution.duals
            reduced = solution.reduced_costs[bounds.columns]
            prices[bounds.rows] = np.maximum(-self._sign * reduced / bounds.factors, 0.0)
            duals = {key: prices[span] for key, span in self._spans.items()}
        x = solution.x[self.columns]
        return Answer(status, self._sign * solution.objective, {self._id: x}, duals, notes)


def _outline(program: Any) -> tuple[Any, ...]:
    """Return all that a translation rests on but numbers and names."""
    variables = [(program.var_id_to_col[one.id], one.shape) for one in program.variables]
    whole = program.x.boolean_idx, program.x.integer_idx
    return (
        variables,
        program.cone_dims.zero,
        program.constr_size,
        [np.ravel(w).tolist() for w in whole],
    )


@lru_cache(maxsize=1024)
def _few_names(name: str, shape: tuple[int, ...], order: str) -> tuple[str, ...]:
    step = 1 if order == "C" else -1
    keys = product(*(list(map(str, range(length))) for length in shape[::step]))
    return tuple(f"{name}[{','.join(key[::step])}]" if key else name for key in keys)


def entry_names(name: str, shape: tuple[int, ...], order: str) -> tuple[str, ...]:
    """Name an array's entries, as in `x[2,0]`, in NumPy's order "C" or "F"."""
    return (_few_names if prod(shape) <= 1000 else _few_names.__wrapped__)(name, shape, order)


def _positions(chosen: Indices, places: Indices, count: int) -> Indices:
    """Return the place of each of `count` things, which is -1 but for the chosen."""
    positions = np.full(count, -1)
    positions[chosen] = places
    return positions
