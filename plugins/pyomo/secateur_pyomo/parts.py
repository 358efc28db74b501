"""Reading a model's three parts (rows, objective, bounds) into sums of Params."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import chain
from math import inf
from typing import Any

import numpy as np
from pyomo.core import Constraint, Objective, Var, maximize
from pyomo.core.base.block import BlockData
from pyomo.core.base.global_set import GlobalSetBase
from scipy import sparse

import secateur as sc
from secateur.arrays import Floats, Indices, Mask
from secateur.toolkit.expressions import ONE, Sum

from .expressions import CONSTANT, NUMBERS, Expander, add, apply, describe, is_constant

#: Kinds of component that constrain nothing by themselves.
PASSIVE = frozenset(
    {"Var", "Param", "Expression", "Set", "SetOf", "RangeSet", "ContinuousSet", "Suffix"}
    | {"BuildAction", "BuildCheck", "ExternalFunction", "BooleanVar", "Port", "Connector"}
)
_UNDERSTOOD = ("Block", "Constraint", "Objective")


class Survey:
    """What is active in a model. Refuses by name whatever a linear problem cannot hold.

    Attributes:
        blocks: The active blocks.
        containers: Their components that can constrain, whether active or not.
        constraints: The active constraints.
        objective: The active objective, or None.
    """

    def __init__(self, model: Any) -> None:
        if not isinstance(model, BlockData):
            raise ValueError(f"expected a Pyomo model or block, not a {type(model).__name__}")
        if not model.parent_component().is_constructed():
            raise ValueError(f"model {model.name!r} is abstract: pass what create_instance returns")
        if not model.active:
            raise ValueError(f"{describe(model)} is deactivated")
        self.blocks = list(model.block_data_objects(active=True))
        self.containers = []
        for block in self.blocks:
            for component in block.component_objects(descend_into=False):
                kind = component.ctype.__name__
                if kind not in PASSIVE:
                    self.containers.append(component)
                    if kind not in _UNDERSTOOD:
                        _refuse_if_active(component)
                elif kind == "Suffix" and component.local_name == "sosno":
                    raise ValueError(f"{describe(component)} declares SOS sets, which are refused")
        self.constraints = list(model.component_data_objects(Constraint, active=True))
        objectives = list(model.component_data_objects(Objective, active=True))
        if len(objectives) > 1:
            names = ", ".join(repr(objective.name) for objective in objectives[:8])
            raise ValueError(f"several objectives are active ({names}): deactivate all but one")
        self.objective = objectives[0] if objectives else None
        for part in (*self.constraints, *objectives):
            if hasattr(part, "template_expr"):
                _ = part.expr  # This makes Pyomo build the expression, and keep it.


def _refuse_if_active(component: Any) -> None:
    for member in component.values() if component.is_indexed() else [component]:
        if component.active and getattr(member, "active", True):
            raise ValueError(
                f"{describe(member)} cannot be part of a linear problem: "
                "transform it into linear constraints, or deactivate it"
            )


class Rows:
    """The constraints. Entries of the matrix are (row, variable's id, number or sum)."""

    def __init__(self, constraints: list[Any], expander: Expander) -> None:
        self.constraints: list[Any] = []
        self.names: list[str] = []
        self.fixed_entries: list[tuple[int, int, float]] = []
        self.varying_entries: list[tuple[int, int, Sum]] = []
        self.lower: list[Sum] = []
        self.upper: list[Sum] = []
        self.used: dict[int, Any] = {}
        self.extend(constraints, expander)

    def extend(self, constraints: list[Any], expander: Expander) -> None:
        """Add rows, with the expander that read the others."""
        for row, constraint in enumerate(constraints, len(self.constraints)):
            lower, body, upper = constraint.to_bounded_expression()
            terms = expander.terms(body, constraint)
            constant = terms.pop(CONSTANT, {})
            for sides, side, absent in (self.lower, lower, -inf), (self.upper, upper, inf):
                if side is None:
                    sides.append({ONE: absent})
                else:
                    sides.append(add(expander.number(side, constraint), constant, -1.0))
            for key, number in terms.items():
                if key.__class__ is tuple:
                    if any(number.values()):
                        raise ValueError(
                            f"{describe(constraint)} is not linear in "
                            f"{expander.variables[key[0]].name!r}: "
                            "only an objective may be quadratic"
                        )
                    continue
                self.used[key] = expander.variables[key]
                if is_constant(number):
                    self.fixed_entries.append((row, key, number.get(ONE, 0.0)))
                else:
                    self.varying_entries.append((row, key, number))
        self.constraints = [*self.constraints, *constraints]  # Earlier solves hold the old list.
        self.names += [constraint.name for constraint in constraints]
        expander.finish()

    @property
    def entries(self) -> list[Sum]:
        """The entries that depend on Params."""
        return [number for _, _, number in self.varying_entries]


class Goal:
    """The objective. Without one, any feasible point is optimal."""

    def __init__(self, objective: Any, expander: Expander) -> None:
        self.objective = objective
        self.sense = "max" if objective is not None and objective.sense == maximize else "min"
        self._terms = {} if objective is None else expander.terms(objective, objective)
        self.offset = [self._terms.pop(CONSTANT, {})]
        pairs = {key: self._terms.pop(key) for key in list(self._terms) if key.__class__ is tuple}
        self._pairs = {key: number for key, number in pairs.items() if any(number.values())}
        keys = chain(self._terms, *self._pairs)
        self.used = {key: expander.variables[key] for key in keys}
        #: The entries of Q at `places`. Those on the diagonal come twice, and add up.
        self.curvature = 2 * list(self._pairs.values())
        expander.finish()

    def places(self, variables: Sequence[Any]) -> tuple[Indices, Indices]:
        column = {id(variable): index for index, variable in enumerate(variables)}
        ends = np.array([column[key] for pair in self._pairs for key in pair], dtype=np.int64)
        return np.r_[ends[::2], ends[1::2]], np.r_[ends[1::2], ends[::2]]

    def cost(self, variables: Sequence[Any]) -> list[Sum]:
        return [self._terms.get(id(variable), {}) for variable in variables]


class Bounds:
    """The variables' bounds and integrality, as if none were fixed."""

    def __init__(self, variables: Sequence[Any], expander: Expander) -> None:
        self.lower: list[Sum] = []
        self.upper: list[Sum] = []
        domains: dict[int, tuple[float, float, bool]] = {}
        self._own_domains: list[tuple[Any, Any]] = []
        flags = []

        def tighter(rule: str, own: Any, limit: float, variable: Any) -> Sum:
            if own is None:
                return {ONE: limit}
            if own.__class__ in NUMBERS:  # With NaN first, max and min keep it.
                return {ONE: float(max(own, limit) if rule == "max" else min(own, limit))}
            number = expander.number(own, variable)
            return number if abs(limit) == inf else apply(rule, number, {ONE: limit})

        for variable in variables:
            if id(variable.domain) not in domains:
                domains[id(variable.domain)] = _domain_of(variable)
                if not isinstance(variable.domain, GlobalSetBase):
                    self._own_domains.append((variable.domain, variable.domain.get_interval()))
            lower, upper, integer = domains[id(variable.domain)]
            self.lower.append(tighter("max", variable._lb, lower, variable))
            self.upper.append(tighter("min", variable._ub, upper, variable))
            flags.append(integer)
        self.integer: Mask = np.array(flags, dtype=bool)
        expander.finish()

    def domains_unchanged(self) -> bool:
        """Whether the user's own Sets that serve as domains still span what they did."""
        return all(domain.get_interval() == seen for domain, seen in self._own_domains)


def _domain_of(variable: Any) -> tuple[float, float, bool]:
    if not variable.is_integer() and not variable.is_continuous():
        raise ValueError(f"{describe(variable)} has a domain with gaps, {variable.domain}")
    lower, upper = variable.domain.bounds()
    return -inf if lower is None else lower, inf if upper is None else upper, variable.is_integer()


def columns_of(model: Any, rows: Rows, goal: Goal) -> list[Any]:
    """List the variables in use: in the order of declaration, then any from outside the model."""
    used = rows.used | goal.used
    declared = model.component_data_objects(Var, descend_into=True)
    return [
        *(used.pop(id(variable)) for variable in declared if id(variable) in used),
        *used.values(),
    ]


def assemble(
    rows: Rows,
    variables: Sequence[Any],
    names: list[str],
    goal: Goal,
    integer: Mask,
    numbers: dict[str, Floats],
) -> tuple[Any, tuple[Indices, Indices]]:
    """Return the problem with these numbers, and the places in it of `numbers["entries"]`."""
    column = {id(variable): index for index, variable in enumerate(variables)}
    entries = [*rows.varying_entries, *rows.fixed_entries]
    at_rows = np.array([entry[0] for entry in entries], dtype=np.int64)
    at_columns = np.array([column[entry[1]] for entry in entries], dtype=np.int64)
    data = np.concatenate((numbers["entries"], [entry[2] for entry in rows.fixed_entries]))
    kind: Any = sc.LinearProblem
    if goal.curvature:
        Q = sparse.coo_array((numbers["Q"], goal.places(variables)), 2 * (len(variables),))
        kind = partial(sc.QuadraticProblem, Q)
    problem = kind(
        A=sparse.coo_array((data, (at_rows, at_columns)), (len(rows.constraints), len(variables))),
        integer=integer,
        sense=goal.sense,
        offset=numbers["offset"].item(),
        names=names,
        row_names=_distinct(rows.names),
        **{name: numbers[name] for name in ("cost", "row_lower", "row_upper", "lower", "upper")},
    )
    count = len(rows.varying_entries)
    return problem, (at_rows[:count], at_columns[:count])


def names_of(components: Sequence[Any]) -> list[str]:
    """Return Pyomo's names. Components of different models may share one, and get a number."""
    return _distinct([component.name for component in components])


def _distinct(names: list[str]) -> list[str]:
    numbered, seen = [], Counter[str]()
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return numbered
