"""Reading a model's three parts (rows, objective, bounds) into numbers and sums of Params."""

from array import array
from collections.abc import Iterable
from math import inf
from typing import Any

from pyomo.core import maximize
from pyomo.core.base.global_set import GlobalSetBase

from secateur.toolkit.expressions import ONE, Sum, apply

from .expressions import CONSTANT, NUMBERS, Expander, Terms, add, describe, is_constant, split
from .survey import names_of


class Field:
    """An array that grows. Where `sums` has a formula for a position, its number is unused."""

    def __init__(self, numbers: Iterable[Sum] = ()) -> None:
        self.numbers = array("d")
        self.sums: dict[int, Sum] = {}
        for number in numbers:
            self.append(number)

    def append(self, number: Sum) -> None:
        if is_constant(number):
            self.numbers.append(number.get(ONE, 0.0))
        else:
            self.sums[len(self.numbers)] = number
            self.numbers.append(0.0)

    def put(self, position: int, number: Sum) -> None:
        if is_constant(number):
            self.numbers[position] = number.get(ONE, 0.0)
            self.sums.pop(position, None)
        else:
            self.sums[position] = number

    def as_sums(self, positions: Iterable[int] | None = None) -> list[Sum]:
        positions = range(len(self.numbers)) if positions is None else positions
        return [self.sums.get(at) or {ONE: self.numbers[at]} for at in positions]


class Columns:
    """Every variable met. Each has a slot, its position in these lists, by its `id`."""

    def __init__(self) -> None:
        self.variables: list[Any] = []
        self.names: list[str] = []
        self.slots: dict[int, int] = {}

    def slots_of(self, variables: list[Any]) -> "array[int]":
        keys, slots = list(map(id, variables)), self.slots
        for key, variable in dict(zip(keys, variables, strict=True)).items():
            if key not in slots:
                slots[key] = len(slots)
                self.variables.append(variable)
        self.names += names_of(self.variables[len(self.names) :])
        return array("q", [slots[key] for key in keys])


def _read(
    expression: Any, owner: Any, expander: Expander, variables: list[Any], factors: Field
) -> tuple[float, Terms]:
    """Append the linear terms. Return the plain constant, and the constant and quadratic sums.

    A variable may come more than once, but only one of its terms counts if that one has Params.
    """
    start = len(variables)
    constant, rest = split(expression, variables, factors.numbers)
    if not rest:
        return constant, {}
    terms, others = expander.terms(rest, owner), {}
    for back in range(start - len(variables), 0):
        if (number := terms.get(id(variables[back]))) is not None:
            add(number, {ONE: factors.numbers[back]}, 1.0)
            factors.numbers[back] = 0.0
    for key, number in terms.items():
        if key and key.__class__ is int:
            variables.append(expander.variables[key])
            factors.append(number)
        elif any(number.values()):
            others[key] = number
    return constant, others


class Rows:
    """Every constraint read, as the rows of a CSR matrix whose columns are slots.

    Attributes:
        grounds: By row, the expander's key for the named Expressions and fixed variables in it.
    """

    def __init__(self, expander: Expander, columns: Columns) -> None:
        self.expander, self._columns = expander, columns
        self.names: list[str] = []
        self.starts, self.slots = array("q", [0]), array("q")
        self.entries, self.lower, self.upper = Field(), Field(), Field()
        self.grounds: dict[int, int] = {}

    def extend(self, constraints: list[Any]) -> None:
        expander, entries, starts = self.expander, self.entries, self.starts
        lowers, uppers = self.lower.numbers, self.upper.numbers
        variables: list[Any] = []
        for constraint in constraints:
            if hasattr(constraint, "template_expr"):
                _ = constraint.expr  # This makes Pyomo build the expression, and keep it.
            lower, body, upper = constraint.to_bounded_expression()
            constant, others = _read(body, constraint, expander, variables, entries)
            lower, upper = -inf if lower is None else lower, inf if upper is None else upper
            if lower.__class__ in NUMBERS and upper.__class__ in NUMBERS and not others:
                lowers.append(float(lower) - constant)
                uppers.append(float(upper) - constant)
            else:
                self._add_sides(constraint, lower, upper, constant, others)
            if expander.grounds:
                self.grounds[len(starts) - 1] = expander.take_grounds()
            starts.append(len(entries.numbers))
        self.slots += self._columns.slots_of(variables)
        self.names += names_of(constraints)
        expander.finish()

    def _add_sides(self, owner: Any, lower: Any, upper: Any, plain: float, others: Terms) -> None:
        constant = add(others.pop(CONSTANT, {}), {ONE: plain}, 1.0)
        for key, _ in others:
            raise ValueError(
                f"{describe(owner)} is not linear in {self.expander.variables[key].name!r}: "
                "only an objective may be quadratic"
            )
        for field, side in (self.lower, lower), (self.upper, upper):
            number = self.expander.number(side, owner)
            absent = abs(number.get(ONE, 0.0)) == inf
            field.append(number if absent else add(number, constant, -1.0))


class Goal:
    """The objective. Without one, any feasible point is optimal.

    Attributes:
        slots: The variable of each entry of `cost`.
        pairs: The two variables of each entry of `curvature`, which is Q. Each product comes both
            ways round, so that those on the diagonal add up.
    """

    def __init__(self, objective: Any, expander: Expander, columns: Columns) -> None:
        self.objective, self.expander, self.cost = objective, expander, Field()
        self.sense = "max" if objective is not None and objective.sense == maximize else "min"
        self.expression = 0 if objective is None else objective.expr
        variables: list[Any] = []
        constant, others = _read(self.expression, objective, expander, variables, self.cost)
        self.slots = columns.slots_of(variables)
        self.offset = Field([add(others.pop(CONSTANT, {}), {ONE: constant}, 1.0)])
        self.curvature = Field(2 * list(others.values()))
        ends = columns.slots_of([expander.variables[key] for pair in others for key in pair])
        self.pairs = ends[::2] + ends[1::2], ends[1::2] + ends[::2]
        expander.grounds.clear()
        expander.finish()


class Bounds:
    """The bounds and integrality of each slot's variable, as if none were fixed."""

    def __init__(self, expander: Expander, columns: Columns) -> None:
        self.expander, self._variables = expander, columns.variables
        self.lower, self.upper, self.integer = Field(), Field(), array("b")
        self._seen: list[Any] = []
        self._own_domains: dict[int, tuple[Any, Any]] = {}

    def read(self, slots: Iterable[int]) -> None:
        """Read these slots, among which must be all that are new."""
        seen, variables, domains = self._seen, self._variables, {}
        for field in self.lower.numbers, self.upper.numbers, self.integer:
            field.frombytes(bytes(field.itemsize * (len(variables) - len(seen))))
        seen += [None] * (len(variables) - len(seen))
        lowers, uppers = self.lower.numbers, self.upper.numbers
        had_sums = bool(self.lower.sums or self.upper.sums)
        for slot in slots:
            variable = variables[slot]
            lower, upper, domain = variable._lb, variable._ub, variable._domain
            seen[slot] = slot, variable, lower, upper, domain
            if id(domain) not in domains:
                domains[id(domain)] = self._span(variable)
            least, most, self.integer[slot] = domains[id(domain)]
            lower, upper = least if lower is None else lower, most if upper is None else upper
            if lower.__class__ in NUMBERS and upper.__class__ in NUMBERS and not had_sums:
                lowers[slot] = least if lower < least else lower  # NaN stays, and is refused.
                uppers[slot] = most if upper > most else upper
            else:
                self.lower.put(slot, self._tighter(max, lower, least, variable))
                self.upper.put(slot, self._tighter(min, upper, most, variable))
        self.expander.finish()

    def edited(self) -> list[int]:
        """List the slots that must be read: those that are new, or whose variable was edited."""
        spans = self._own_domains.values()
        if spans and any(domain.get_interval() != seen for domain, seen in spans):
            self._own_domains = {}
            return list(range(len(self._variables)))
        return [
            slot
            for slot, variable, lower, upper, domain in self._seen
            if variable._lb is not lower
            or variable._ub is not upper
            or variable._domain is not domain
        ] + list(range(len(self._seen), len(self._variables)))

    def _tighter(self, pick: Any, own: Any, limit: float, variable: Any) -> Sum:
        if own.__class__ in NUMBERS:  # With NaN first, max and min keep it.
            return {ONE: float(pick(own, limit))}
        number = self.expander.number(own, variable)
        return number if abs(limit) == inf else apply(pick.__name__, number, {ONE: limit})

    def _span(self, variable: Any) -> tuple[float, float, bool]:
        domain, integer = variable.domain, variable.is_integer()
        if not integer and not variable.is_continuous():
            raise ValueError(f"{describe(variable)} has a domain with gaps, {domain}")
        if not isinstance(domain, GlobalSetBase):  # The user's own Set, which may be edited.
            self._own_domains[id(domain)] = domain, domain.get_interval()
        lower, upper = domain.bounds()
        return -inf if lower is None else lower, inf if upper is None else upper, integer
