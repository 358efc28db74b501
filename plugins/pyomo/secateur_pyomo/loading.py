"""`sc.load(model)`: a problem whose parameters are the model's mutable Params."""

from collections import defaultdict
from math import inf
from typing import Any

import numpy as np
from pyomo.core import Constraint, Objective, Param, Var

import secateur as sc
from secateur.arrays import HUGE, Floats
from secateur.toolkit.expressions import ONE, Layout, Sum, compile_sums

from .expressions import NUMBERS, Expander, add, describe, number_of, numbers_of
from .parts import Bounds, Columns, Goal, Rows
from .structure import Selection
from .survey import Survey, active, block_of, distinct, names_of, sole

#: A Param over a larger index set, or an infinite one, has only the entries that it stores.
MAX_INDEX = 2_000_000
_FINITE_FIELDS = ("cost", "offset", "entries", "Q")


def load(model: Any) -> sc.LinearProblem | sc.QuadraticProblem:
    Survey(model)
    expander, columns = Expander(), Columns()
    rows = Rows(expander, columns)
    rows.extend(active(model, Constraint))
    goal = Goal(sole(active(model, Objective)), expander, columns)
    bounds = Bounds(expander, columns)
    bounds.read(range(len(columns.variables)))
    for slot, variable in enumerate(columns.variables):
        if variable.fixed:
            for side in bounds.lower, bounds.upper:
                side.put(slot, {ONE: numbers_of([variable])[0]})
            bounds.integer[slot] = False
    slots = columns.slots  # In the order of declaration, then any from outside the model.
    declared = [slots[key] for key in map(id, model.component_data_objects(Var)) if key in slots]
    order = list(dict.fromkeys([*declared, *slots.values()]))
    selection = Selection(rows, np.arange(len(rows.names)), goal, columns, order)
    structure = selection.structure

    layout, labels, defaults = _lay_out(model, expander.leaves)
    cost: list[Sum] = [{} for _ in order]
    for column, number in zip(selection.costed.tolist(), goal.cost.as_sums(), strict=True):
        add(cost[column], number, 1.0)
    sums = {
        "cost": cost,
        "offset": goal.offset.as_sums(),
        "row_lower": rows.lower.as_sums(),
        "row_upper": rows.upper.as_sums(),
        "lower": bounds.lower.as_sums(order),
        "upper": bounds.upper.as_sums(order),
        "entries": list(rows.entries.sums.values()),
        "Q": goal.curvature.as_sums(),
    }
    maps = {field: compile_sums(numbers, layout) for field, numbers in sums.items()}
    missing = {name for name, default in defaults.items() if np.isnan(default).any()}
    numbers = {field: mapping(defaults) for field, mapping in maps.items()}
    for field, mapping in maps.items():
        if mapping.inputs & missing:  # Each instance computes this field anew.
            numbers[field] = np.where(np.isnan(numbers[field]), 0.0, numbers[field])
    if maps["Q"].inputs:  # Placeholders need not be convex.
        numbers["Q"] = np.zeros_like(numbers["Q"])
    at = np.array(list(rows.entries.sums), dtype=np.int64)
    numbers["A"] = np.array(rows.entries.numbers)
    numbers["A"][at] = numbers["entries"]
    problem = structure.problem(numbers, np.array(bounds.integer, dtype=bool)[order])

    finite = frozenset[str]().union(*(maps[field].inputs for field in _FINITE_FIELDS))
    parameters = []
    for name, default in defaults.items():
        unlimited = name not in finite or (np.abs(default) >= HUGE).any()
        limits: dict[str, Any] = {"low": -inf, "high": inf} if unlimited else {}
        parameters.append(
            sc.Parameter(name, default, labels=labels[name], required=name in missing, **limits)
        )
    varying = {field: mapping for field, mapping in maps.items() if mapping.inputs}
    places = structure.starts.searchsorted(at, "right") - 1, structure.columns[at]
    curved = [tuple(structure.pairs)] if structure.quadratic else []
    return problem.with_parameters(parameters, varying, places, *curved)


def _lay_out(model: Any, leaves: list[Any]) -> tuple[Layout, dict[str, Any], dict[str, Any]]:
    """Place each leaf in its Param's flat array. Also return each Param's keys and values."""
    params = {
        id(p): p for p in model.component_objects(Param) if p.mutable and not p.is_reference()
    }
    members: dict[int, list[int]] = defaultdict(list)
    for number, leaf in enumerate(leaves):
        param = leaf.parent_component()
        if block_of(leaf) is None or param._data.get(leaf.index()) is not leaf:
            raise ValueError(f"{describe(leaf)} is in use, but was deleted or replaced")
        params[id(param)] = param
        members[id(param)].append(number)

    places: list[tuple[str, int]] = [("", 0)] * len(leaves)
    labels, defaults = {}, {}
    for name, param in zip(distinct(names_of(params.values())), params.values(), strict=True):
        index = param.index_set()
        keys = list(index if index.isfinite() and len(index) <= MAX_INDEX else param._data)
        values = _values_of(param, keys)
        positions = {key: position for position, key in enumerate(keys)}
        gaps = np.isnan(values)
        for number in members[id(param)]:
            position = positions[leaves[number].index()]
            places[number], gaps[position] = (name, position), False
        values[gaps] = 0.0  # Nothing reads these, so they need no value.
        labels[name] = keys if param.is_indexed() else None
        defaults[name] = values if param.is_indexed() else values.reshape(())
    shapes = {name: default.shape for name, default in defaults.items()}
    return Layout(places, shapes), labels, defaults


def _values_of(param: Any, keys: list[Any]) -> Floats:
    """Read a Param, with NaN for gaps. Looking up a default would make a sparse one dense."""
    default, stored = param.default(), param._data
    if default.__class__ in NUMBERS:
        return np.array([number_of(stored[k]) if k in stored else float(default) for k in keys])
    return np.array([number_of(param[key]) if key in param else np.nan for key in keys])
