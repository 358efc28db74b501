"""A solution in the terms of a Pyomo model: reading it, loading it and taking it out."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from pyomo.common.collections import ComponentMap
from pyomo.contrib.solver.common import util
from pyomo.contrib.solver.common.solution_loader import SolutionLoader
from pyomo.core import Constraint, Objective, Suffix
from pyomo.core.base.PyomoModel import Model
from pyomo.core.base.var import VarData
from pyomo.core.expr import identify_variables
from pyomo.core.staleflag import StaleFlagManager

import secateur as sc
from secateur.arrays import Floats, Indices

from .expressions import describe
from .structure import Structure


# Each is also what `highs` raises in its place, and what `appsi_highs` does.
class NoSolutionError(util.NoSolutionError, sc.NoSolutionError, RuntimeError):  # type: ignore[misc]
    pass


class NoDualsError(util.NoDualsError, sc.NoSolutionError, RuntimeError):  # type: ignore[misc]
    pass


class NoReducedCostsError(util.NoReducedCostsError, sc.NoSolutionError, RuntimeError):  # type: ignore[misc]
    pass


class Answer(SolutionLoader):  # type: ignore[misc]
    """A solution, and the components that its columns and rows stand for.

    It is the `solution_loader` of Pyomo's newer results. Without a `structure` it has no slacks.
    `rows` are those of the constraints, if the problem has others too.
    """

    def __init__(
        self,
        model: Any,
        variables: list[Any],
        constraints: list[Any],
        objective: Any,
        solution: sc.Solution,
        pruner: Any = None,
        structure: Structure | None = None,
        numbers: Mapping[str, Floats] | None = None,
        rows: Indices | None = None,
    ) -> None:
        self.model, self.variables, self.constraints = model, variables, constraints
        self.objective, self.solution, self.pruner = objective, solution, pruner
        self._structure, self._numbers = structure, numbers or {}
        self._rows = slice(None) if rows is None else rows

    def get_number_of_solutions(self) -> int:
        return int(self.solution.has_x)

    def get_vars(self, vars_to_load: Sequence[Any] | None = None) -> Any:
        return ComponentMap(self._pairs(self.variables, self._x(), vars_to_load))

    def get_duals(self, cons_to_load: Sequence[Any] | None = None) -> dict[Any, float]:
        if "duals" not in self.solution.details:
            raise NoDualsError
        return dict(self._pairs(self.constraints, self.solution.duals[self._rows], cons_to_load))

    def get_reduced_costs(self, vars_to_load: Sequence[Any] | None = None) -> Any:
        if "reduced_costs" not in self.solution.details:
            raise NoReducedCostsError
        return ComponentMap(self._pairs(self.variables, self.solution.reduced_costs, vars_to_load))

    def get_slacks(self, cons_to_load: Sequence[Any] | None = None) -> dict[Any, float]:
        """Return each constraint's side less its body; for a range, the farther side."""
        assert self._structure is not None
        body = self._structure.matrix("A", self._numbers["A"]) @ self._x()
        sides = np.array([self._numbers["row_lower"], self._numbers["row_upper"]]) - body
        below, above = np.where(abs(sides) < inf, abs(sides), -1.0)
        slacks = np.where((above > below) | (below < 0), sides[1], sides[0])
        return dict(self._pairs(self.constraints, slacks[self._rows], cons_to_load))

    def load_vars(self, vars_to_load: Sequence[Any] | None = None) -> None:
        """Set the free variables, or those of them that are listed."""
        x = self._x()
        if vars_to_load is not None:
            vars_to_load = [variable for variable in vars_to_load if id(variable) in self._places]
        if vars_to_load is None or not all(variable.stale for variable in vars_to_load):
            StaleFlagManager.mark_all_as_stale()
        fresh = StaleFlagManager.get_flag(0)
        for variable, value in self._pairs(self.variables, x, vars_to_load):
            if variable._fixed:
                continue
            if variable.__class__ is VarData:  # What set_value does, ten times faster.
                variable._value, variable._stale = value, fresh
            else:  # A subclass may do more: a Disjunct's binary also sets its `indicator_var`.
                variable.set_value(value, skip_validation=True)
        StaleFlagManager.mark_all_as_stale(delayed=True)

    def load_import_suffixes(self) -> None:
        for name, suffix in imports(self.model).items():
            suffix.clear_all_values()
            suffix.update(self.suffix_values(name))

    def suffix_values(self, name: str) -> Iterable[tuple[Any, float]]:
        """Pair components with their duals, reduced costs or slacks. A MIP has only the last."""
        solution = self.solution
        if name == "slack":
            return self.get_slacks().items() if self._structure else ()
        if name == "dual" and "duals" in solution.details:
            return self._pairs(self.constraints, solution.duals[self._rows], None)
        if name == "rc" and "reduced_costs" in solution.details:
            pairs = self._pairs(self.variables, solution.reduced_costs, None)
            return [pair for pair in pairs if not pair[0].fixed]
        return ()

    def warn_of_missing_duals(self, problem: Any) -> None:
        if "duals" not in self.solution.details and not problem.integer.any():
            for name in imports(self.model).keys() - {"slack"}:
                message = (
                    f"model.{name} is left empty: this backend gave no duals, but 'highs' does"
                )
                warnings.warn(message, stacklevel=3)

    def bound_and_value(self) -> tuple[float, float]:
        """Return the bound on the optimum, and the objective; infinite where there is none."""
        assert self._structure is not None
        solution, worst = self.solution, inf if self._structure.sense == "min" else -inf
        value = solution.objective if solution.has_x else worst
        if solution.status is sc.Status.OPTIMAL:
            return value, value
        return solution.bound if "bound" in solution.details else -worst, value

    def _x(self) -> Floats:
        if not self.solution.has_x:
            raise NoSolutionError
        return self.solution.x

    @cached_property
    def _places(self) -> dict[int, int]:
        parts = self.variables, self.constraints
        return {id(component): at for part in parts for at, component in enumerate(part)}

    def _pairs(
        self, components: list[Any], numbers: Floats, wanted: Sequence[Any] | None
    ) -> Iterable[tuple[Any, float]]:
        if wanted is None:
            return zip(components, numbers.tolist(), strict=True)
        pairs = []
        for component in wanted:
            at = self._places.get(id(component), len(components))
            if at >= len(components) or components[at] is not component:
                raise ValueError(f"{describe(component)} was no part of the latest solve")
            pairs.append((component, numbers.item(at)))
        return pairs


def imports(model: Any) -> dict[str, Any]:
    """Return those of the Suffixes `dual`, `rc` and `slack` that the model wants filled."""
    found = {}
    for name in ("dual", "rc", "slack"):
        suffix = model.__dict__.get(name)
        if isinstance(suffix, Suffix) and suffix.active and suffix.import_enabled():
            found[name] = suffix
    return found


def clear(model: Any, variables: Iterable[Any]) -> None:
    """Take an earlier answer out of these variables, unless they are fixed, and the suffixes."""
    for variable in variables:
        if not variable.fixed:
            variable.set_value(None)
    for suffix in imports(model).values():
        suffix.clear_all_values()
    if isinstance(model, Model):
        model.solutions.clear(clear_symbol_maps=False)


def variables_in_use(model: Any) -> Iterator[Any]:
    """Yield the variables of the active constraints and objectives, linear or not."""
    if model.parent_component().is_constructed():
        for part in model.component_data_objects((Constraint, Objective), active=True):
            yield from identify_variables(part.expr if hasattr(part, "expr") else part.body)
