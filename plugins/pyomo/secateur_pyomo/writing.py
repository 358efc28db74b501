"""`write_back`: putting the solution of a loaded problem into its Pyomo model."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from pyomo.core import Block, Constraint, Var
from pyomo.core.base.block import SubclassOf

import secateur as sc

from .answers import Answer
from .attachment import Attachment
from .watching import Watch, watch_membership


class _Places(Attachment):
    """For each problem, the variables and constraints of one model that its names refer to."""

    def __init__(self) -> None:
        self.of: WeakKeyDictionary[sc.Problem, tuple[Any, Any, Watch]] = WeakKeyDictionary()


def write_back(
    model: Any, problem: sc.LinearProblem | sc.QuadraticProblem, solution: sc.Solution
) -> None:
    """Set the model's variables to a solution of `problem`, which `sc.load` made from it.

    `model.dual` and `model.rc` are filled too, if they are import Suffixes and the solution has
    duals. A solution without an `x` raises `NoSolutionError`, and the model stays as it was.
    """
    if solution.x.shape != (problem.size,):
        raise ValueError(f"the solution has shape {solution.x.shape}, so is not one of {problem!r}")
    places = _Places.on(model).of
    if problem not in places or places[problem][2].edited():
        variables = _find(model, Var, problem.names)
        constraints = _find(model, Constraint, problem.row_names)
        places[problem] = variables, constraints, watch_membership([*variables, *constraints])
    answer = Answer(model, *places[problem][:2], None, solution)
    answer.load_solution()
    answer.warn_of_missing_duals(problem)


def _find(model: Any, kind: Any, names: Sequence[str]) -> list[Any]:
    members = model.model().component_data_objects(kind, descend_into=SubclassOf(Block))
    known = {member.name: member for member in members}
    try:
        return [known[name] for name in names]
    except KeyError as error:
        raise ValueError(f"the model has no {kind.__name__} {error.args[0]!r}") from None
