"""`sc.load(problem)`, whose parameters are the CVXPY Parameters, and the way back."""

from collections import Counter
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import cvxpy as cp
import numpy as np
from cvxpy import settings
from cvxpy.expressions.constants import CallbackParam

import secateur as sc
from secateur.arrays import Indices

from .parameters import Inputs
from .target import Target, Unsupported, blamed, variable_names
from .translation import Translation

_COMPILED: WeakKeyDictionary[Any, "Compiled"] = WeakKeyDictionary()


class Compiled:
    """A CVXPY problem's translation, and the reductions that lead back to its own variables."""

    def __init__(self, model: Any) -> None:
        named = _checked_parameters(model)
        copy = cp.Problem(model.objective, model.constraints)  # The user's keeps its own cache.
        data, self.chain, self.inverse = copy.get_problem_data(Target())
        self.program = program = data[settings.PARAM_PROB]

        self.stand_ins, own = self.chain.compose_var_id_map(), dict[int, str]()
        variables = sorted(model.variables(), key=attrgetter("id"))
        for variable, name in zip(variables, variable_names(variables), strict=True):
            keys = self.stand_ins.get(variable.id, [variable.id])
            own |= {key: name for key in keys if key in program.id_to_var}
        helpers = (key for key in program.id_to_var if key not in own)
        own |= {key: f"aux{at}" for at, key in enumerate(list(helpers))}
        became = self.chain.compose_constr_id_map()
        rows = {row.id: f"aux{at}" for at, row in enumerate(program.constraints)}
        rows |= {became.get(row.id, row.id): f"c{at}" for at, row in enumerate(model.constraints)}

        inputs = Inputs(named, program, self.chain.compose_param_id_map()) if named else None
        sense = "max" if isinstance(model.objective, cp.Maximize) else "min"
        self.translation = Translation(program, own, rows, inputs, sense, declared=True)


def load(model: Any) -> sc.Problem:
    compiled = _COMPILED[model] = Compiled(model)
    return compiled.translation.problem


def write_back(model: Any, problem: sc.Problem, solution: sc.Solution) -> None:
    """Give a CVXPY problem the solution of `problem`, which `sc.load` made from it.

    This sets its `status` and `value`, its variables' `value` and its constraints' `dual_value`.
    A solution without an `x` raises `NoSolutionError`, and the CVXPY problem stays as it was.
    """
    compiled = _compiled(model)
    own = compiled.translation.problem
    if solution.x.shape != (own.size,) or (problem is not own and problem.names != own.names):
        raise ValueError(f"the solution must be one of {own!r}, as sc.load made it")
    answer = compiled.chain.invert(compiled.translation.answer(solution), compiled.inverse)
    for variable in model.variables():
        variable.save_value(answer.primal_vars[variable.id])
    for constraint in model.constraints:
        if constraint.id in answer.dual_vars:
            constraint.save_dual_value(answer.dual_vars[constraint.id])
        else:
            for dual in constraint.dual_variables:
                dual.save_value(None)
    # CVXPY's own `unpack` would take the objective at the Parameters' values, not the instance's.
    model._value, model._status, model._solution = solution.objective, answer.status, answer


def columns(model: Any, variable: Any) -> Indices:
    """Return where a variable lies in the `x` of `sc.load(model)`, as an array of its shape.

    So `x[..., columns(model, variable)]` is its value, in a solution, a batch or a tensor.
    """
    compiled = _compiled(model)
    if not any(variable is one for one in model.variables()):
        raise ValueError(f"{variable} is not a variable of this problem")
    if variable._has_dim_reducing_attr or variable.is_complex():
        raise ValueError(f"{variable} has no column for each of its entries: use write_back")
    (key,) = compiled.stand_ins.get(variable.id, [variable.id])
    first = compiled.program.var_id_to_col.get(key, 0)  # An empty one is left out.
    places = compiled.translation.columns[first : first + variable.size]
    return np.array(places.reshape(variable.shape, order="F"), order="C")


def _compiled(model: Any) -> Compiled:
    if not isinstance(model, cp.Problem):
        raise ValueError(f"expected a CVXPY problem, not a {type(model).__name__}")
    if model not in _COMPILED:
        load(model)
    return _COMPILED[model]


def _checked_parameters(model: Any) -> dict[str, Any]:
    """Return the Parameters by name, if the problem can be compiled once for all their values."""
    if not model.variables():
        raise Unsupported("this CVXPY problem has no variables")
    for fault in blamed(model, _not_dcp, "is") if not model.is_dcp() else ():
        raise Unsupported(fault)
    for fault in blamed(model, _not_dpp, "is") if _not_dpp(model) else ():
        raise Unsupported(
            f"{fault}, so cannot be compiled once: give a product of Parameters a Parameter of its "
            "own, or solve with secateur_cvxpy.Secateur()"
        )
    parameters = model.parameters()
    for name, count in Counter(parameter.name() for parameter in parameters).items():
        if count > 1:
            raise Unsupported(f"{count} Parameters are called {name!r}: give each its own name")
    for parameter in parameters:
        if parameter.is_complex() or isinstance(parameter, CallbackParam):
            kind = "complex" if parameter.is_complex() else "a CallbackParam"
            raise Unsupported(
                f"the Parameter {parameter.name()!r} is {kind}, which sc.load cannot take: "
                "solve with secateur_cvxpy.Secateur()"
            )
    return {parameter.name(): parameter for parameter in parameters}


def _not_dcp(model: Any) -> str:
    return "" if model.is_dcp() else "not convex by CVXPY's rules (DCP)"


def _not_dpp(model: Any) -> str:
    if model.is_dpp(quad_form_dpp="qp"):
        return ""
    return f"not DPP in {', '.join(repr(parameter.name()) for parameter in model.parameters())}"
