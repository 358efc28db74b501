"""An LP as HiGHS and the proofs see it: minimised, and in units that the user's do not affect.

Variables are numbered columns first: variable n + i is the activity of row i. Their `limits` are
one array, with the lower ones over the upper ones.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from operator import is_, itemgetter
from typing import Any, NamedTuple

import numpy as np

import secateur as sc
from secateur.arrays import HUGE, Floats, Indices, Mask, read_only
from secateur.problems.linear import LinearData
from secateur.problems.parameters import Values
from secateur.toolkit.duals import snapshot
from secateur.toolkit.scaling import cost_unit

from .singletons import Singletons, worth_folding
from .units import PLAIN_ENTRIES, SUITED, choose, fill_in

#: For each field, whether it is an upper limit, and whether of rows.
_PARTS = {"lower": (0, 0), "upper": (1, 0), "row_lower": (0, 1), "row_upper": (1, 1)}
_LIMITS, _pick_limits = frozenset(_PARTS), itemgetter(*_PARTS)

Moves = dict[str, tuple[Indices | None, Floats]]


class ScaledLp:
    """Translates a problem's instances into scaled numbers, and answers back.

    Attributes:
        entries: Those of the scaled matrix `A`.
        units: What one of each scaled variable is in the user's units; None if they are the same.
        own_limits: The limits of the problem's own instance.
    """

    def __init__(
        self, problem: sc.LinearProblem, fold: bool = True, units: Floats | None = None
    ) -> None:
        self.problem, self.sign, self.defaults = problem, problem.sign, problem.defaults
        self._standard, self._own_fields = (
            problem.is_standard,
            _pick_limits(self.defaults._asdict()),
        )
        self.m, self.n = _, n = problem.A.shape
        self._singletons = Singletons(problem.A) if fold and worth_folding(problem.A) else None
        self._given = A = self._singletons.rest if self._singletons else problem.A
        self._factors: Floats | None = None
        self._fleeting: tuple[frozenset[str], Floats] = frozenset(), np.empty(0)
        self._places: dict[tuple[str, bool], tuple[Indices | slice, Floats | None]] = {}
        data = self._singletons.fold(self.defaults) if self._singletons else self.defaults
        if units is None:
            self.own_limits = self.stacked(data)
            units = choose(A, self.own_limits, data.cost)
        self.units, self.entries = units, A.data
        self.column_units = np.ones(n) if units is None else units[:n]
        if units is not None:
            self._factors, self._places = 1 / units, {}
            self._entry_factors = units[A.indices] * self._factors[n:].repeat(np.diff(A.indptr))
            self.entries, self.own_limits = A.data * self._entry_factors, self.stacked(data)

    @cached_property
    def A(self) -> Any:
        given = self._given
        parts = self.entries, given.indices, given.indptr
        return given if self.units is None else type(given)(parts, shape=given.shape)

    @cached_property
    def magnitudes(self) -> Any:
        return abs(self.A)

    @cached_property
    def filled_rows(self) -> int:
        """How many rows have entries."""
        return int(np.count_nonzero(np.diff(self._given.indptr)))

    @cached_property
    def _least(self) -> float:
        return min(SUITED[0], np.abs(self.entries).min(initial=1.0) * PLAIN_ENTRIES[0])

    def _suits(self, entries: Floats) -> bool:
        """Whether these scaled entries show no change of units."""
        sizes = np.abs(entries)
        return not len(sizes) or bool(
            self._least <= sizes[sizes.argmin()] and sizes[sizes.argmax()] <= SUITED[1]
        )

    def take_entries(self, problem: sc.LinearProblem) -> Mask | None:
        """Become the same LP with other entries, and mark those; or return None if it cannot."""
        old, new = self._given, problem.A
        if self.folds or new.indices is not old.indices:
            return None
        changed = new.data != old.data
        entries = new.data if self.units is None else new.data * self._entry_factors
        if not self._suits(entries):
            return None
        self.problem, self._given, self.entries = problem, new, entries
        for stale in ("A", "magnitudes"):
            self.__dict__.pop(stale, None)
        return changed

    def following(self, problem: sc.LinearProblem, change: sc.Change) -> "ScaledLp":
        """Return another LP, in these units as far as they suit it."""
        if self.units is None or self.folds:
            return ScaledLp(problem)
        A, units = problem.A, self.units
        if change.rows is not None:
            sources, n = change.sources(("columns", "rows"))[0], problem.size
            units, new = np.where(sources < 0, 0.0, units.take(sources)), sources < 0
            if 4 * np.count_nonzero(new) > len(new):
                return ScaledLp(problem)
            fill_in(A, units[:n], units[n:], new[:n], new[n:])
            if not units.all():  # Nothing ties some new variable to the old ones.
                return ScaledLp(problem)
        other = ScaledLp(problem, units=units)
        other._least = self._least
        return other if self._suits(other.entries) else ScaledLp(problem)

    @property
    def folds(self) -> bool:
        """Whether some rows have become bounds."""
        return self._singletons is not None

    def read(self, values: Values, fleeting: bool = False) -> tuple[Floats, float, Floats]:
        """Return an instance's cost and offset as given, and its limits, which may be its own.

        Limits that are `fleeting` hold only until the next such, and cost only what moves.
        """
        if self._standard and all(map(is_, _pick_limits(values), self._own_fields)):
            return values["cost"], float(values["offset"]), self.own_limits
        moves = self.problem.moves(values)
        cost, offset = self.objective(moves)
        if _LIMITS.isdisjoint(moves):
            return cost, float(offset), self.own_limits
        if self._singletons:
            return (
                cost,
                float(offset),
                self.stacked(self._singletons.fold(self.problem.data(values))),
            )
        limits = self.fleeting_limits(moves) if fleeting else self.own_limits.copy()
        flat = limits.ravel()
        for places, numbers in self.moved_limits(moves):
            flat[places] = numbers
        return cost, float(offset), limits

    def fleeting_limits(self, moves: Moves) -> Floats:
        """Return a new view of the problem's own limits, for the caller to write these moves in.

        It must be a new object: that is how its readers tell that the numbers have moved.
        """
        fields = _LIMITS.intersection(moves)
        if fields != self._fleeting[0]:
            self._fleeting = fields, self.own_limits.copy()
        return self._fleeting[1][:]

    def objective(self, moves: Moves) -> tuple[Floats, Floats]:
        """Return the given cost and offset, of an instance or a batch."""
        cost, offset = self.defaults.cost, self.defaults.offset
        if "cost" in moves:
            places, numbers = moves["cost"]
            if places is None:
                cost = numbers
            else:
                cost = np.tile(cost, (*numbers.shape[:-1], 1))
                cost[..., places] = numbers
                cost = read_only(cost)
        return cost, moves["offset"][1] if "offset" in moves else offset

    def moved_limits(self, moves: Moves) -> Iterator[tuple[Indices | slice, Floats]]:
        """Yield the places in the flattened limits that each field moves, and their numbers."""
        for field, (places, numbers) in moves.items():
            if field in _PARTS:
                key = field, places is None
                if key not in self._places:
                    self._places[key] = self._locate(field, places)
                where, factors = self._places[key]
                if factors is not None:
                    upper, given, numbers = _PARTS[field][0], numbers, numbers * factors
                    none = given >= HUGE if upper else given <= -HUGE
                    np.copyto(numbers, np.inf if upper else -np.inf, where=none)
                yield where, numbers

    def _locate(self, field: str, places: Indices | None) -> tuple[Indices | slice, Floats | None]:
        (upper, of_rows), n, size = _PARTS[field], self.n, self.n + self.m
        first, last = (n, size) if of_rows else (0, n)
        factors = None if self._factors is None else self._factors[first:last]
        if places is None:
            return slice(upper * size + first, upper * size + last), factors
        return upper * size + first + places, None if factors is None else factors[places]

    def stacked(self, data: LinearData) -> Floats:
        """Return the limits of an instance whose rows need no folding."""
        limits = np.empty((2, self.n + self.m))
        for places, numbers in self.moved_limits({f: (None, getattr(data, f)) for f in _PARTS}):
            limits.ravel()[places] = numbers
        return limits

    def cost(self, given: Floats) -> tuple[Floats, float]:
        """Return the cost to minimise, and what one of it is in the user's objective."""
        scaled = given if self.units is None else given * self.column_units
        unit = cost_unit(scaled) * self.sign
        return scaled / unit, unit

    def decision(self, x: Floats) -> Floats:
        """Return scaled columns in the user's units."""
        return x if self.units is None else x * self.column_units

    def dual_details(
        self, values: Values, cost: Floats, unit: float, scaled: Callable[[], Floats]
    ) -> dict[str, Any]:
        """Return lazy `duals` and `reduced_costs`, from the duals that go with a scaled cost."""
        problem, singletons = self.problem, self._singletons
        folded = (singletons, snapshot(problem, problem.data(values))) if singletons else None
        prices = _Prices(problem, self._factors, folded, cost, unit, scaled)
        return {"duals": prices.duals, "reduced_costs": prices.reduced_costs}


class _Prices(NamedTuple):
    """What one solution's duals are worked out from. A batch holds many, so it is no closure."""

    problem: sc.LinearProblem
    factors: Floats | None
    folded: tuple[Singletons, LinearData] | None
    cost: Floats
    unit: float
    scaled: Callable[[], Floats]

    def _unscaled(self, numbers: Floats, part: slice) -> Floats:
        return numbers * (self.unit if self.factors is None else self.unit * self.factors[part])

    def _reduced_by(self, y: Floats) -> Floats:
        return self._unscaled(self.cost, slice(len(self.cost))) - self.problem.A.T @ y + 0.0

    def duals(self) -> Floats:
        y = self._unscaled(self.scaled(), slice(len(self.cost), None)) + 0.0
        if not self.folded:
            return y
        singletons, data = self.folded
        return singletons.unfold(data, self._reduced_by(y), y, self.problem.sign)

    def reduced_costs(self) -> Floats:
        return self._reduced_by(self.duals())
