"""Putting a solution into a Pyomo model, and taking one out."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from pyomo.core import Block, Constraint, Objective, Suffix, Var
from pyomo.core.base.block import SubclassOf
from pyomo.core.base.PyomoModel import Model
from pyomo.core.base.var import VarData
from pyomo.core.expr import identify_variables
from pyomo.core.staleflag import StaleFlagManager

import secateur as sc

from .attachment import Attachment
from .watching import Watch, watch_membership


class _Places(Attachment):
    """For each problem, the variables and constraints of one model that its names refer to."""

    def __init__(self) -> None:
        self.of: WeakKeyDictionary[sc.LinearProblem, tuple[Any, Any, Watch]] = WeakKeyDictionary()


def write_back(model: Any, problem: sc.LinearProblem, solution: sc.Solution) -> None:
    """Set the model's variables to a solution of `problem`, which `sc.load` made from it.

    `model.dual` and `model.rc` are filled too, if they are import Suffixes and the solution has
    duals. A solution without an `x` raises `NoSolutionError`, and the model stays as it was.
    """
    if solution.x.shape != (problem.size,):
        raise ValueError(f"the solution has shape {solution.x.shape}, so is not one of {problem!r}")
    places = _Places.on(model).of
    if problem not in places or not places[problem][2].unchanged():
        variables = _find(model, Var, problem.names)
        constraints = _find(model, Constraint, problem.row_names)
        places[problem] = variables, constraints, watch_membership([*variables, *constraints])
    write(model, problem, *places[problem][:2], solution)


def _find(model: Any, kind: Any, names: Sequence[str]) -> list[Any]:
    members = model.model().component_data_objects(kind, descend_into=SubclassOf(Block))
    known = {member.name: member for member in members}
    try:
        return [known[name] for name in names]
    except KeyError as error:
        raise ValueError(f"the model has no {kind.__name__} {error.args[0]!r}") from None


def write(
    model: Any,
    problem: sc.LinearProblem,
    variables: list[Any],
    constraints: list[Any],
    solution: sc.Solution,
) -> None:
    """Set the free variables, and the suffixes that the model asks for."""
    x = solution.x.tolist()
    StaleFlagManager.mark_all_as_stale()
    fresh = StaleFlagManager.get_flag(0)
    for variable, value in zip(variables, x, strict=True):
        if variable._fixed:
            continue
        if variable.__class__ is VarData:  # What set_value does, ten times faster.
            variable._value, variable._stale = value, fresh
        else:  # A subclass may do more: a Disjunct's binary also sets its `indicator_var`.
            variable.set_value(value, skip_validation=True)
    StaleFlagManager.mark_all_as_stale(delayed=True)
    for name, suffix in imports(model).items():
        if "duals" not in solution.details and not problem.integer.any():
            message = f"model.{name} is left empty: this backend gave no duals, but 'highs' does"
            warnings.warn(message, stacklevel=3)
        suffix.clear_all_values()
        suffix.update(suffix_values(name, variables, constraints, solution))


def clear(model: Any, variables: Iterable[Any]) -> None:
    """Take an earlier answer out of these variables, unless they are fixed, and the suffixes."""
    for variable in variables:
        if not variable._fixed:
            variable.set_value(None)
    for suffix in imports(model).values():
        suffix.clear_all_values()
    if isinstance(model, Model):
        model.solutions.clear(clear_symbol_maps=False)


def variables_in_use(model: Any) -> Iterator[Any]:
    """Yield the variables of the active constraints and objectives, linear or not."""
    if model.parent_component().is_constructed():
        for part in model.component_data_objects((Constraint, Objective), active=True):
            yield from identify_variables(part.expr)


def imports(model: Any) -> dict[str, Any]:
    """Return those of the Suffixes `dual` and `rc` that the model wants filled."""
    found = {name: model.__dict__.get(name) for name in ("dual", "rc")}
    return {
        name: suffix
        for name, suffix in found.items()
        if suffix is not None
        and isinstance(suffix, Suffix)
        and suffix.active
        and suffix.import_enabled()
    }


def suffix_values(
    name: str, variables: list[Any], constraints: list[Any], solution: sc.Solution
) -> list[tuple[Any, float]]:
    """Pair components with their duals or reduced costs. A MIP has neither."""
    if name == "dual" and "duals" in solution.details:
        return list(zip(constraints, solution.duals.tolist(), strict=True))
    if name == "rc" and "reduced_costs" in solution.details:
        pairs = zip(variables, solution.reduced_costs.tolist(), strict=True)
        return [pair for pair in pairs if not pair[0]._fixed]
    return []
