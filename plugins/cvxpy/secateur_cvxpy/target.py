"""What CVXPY compiles for: a solver of LPs, QPs and their integer forms, which refuses cones."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cvxpy as cp
from cvxpy import settings
from cvxpy.problems.problem_form import ProblemForm
from cvxpy.reductions.solvers.qp_solvers.qp_solver import QpSolver

_CONES = {
    "SOC": "a second-order cone",
    "RSOC": "a second-order cone",
    "PSD": "a semidefinite cone",
    "ExpCone": "an exponential cone",
    "PowCone3D": "a power cone",
    "PowConeND": "a power cone",
}
_SHOWN = 80


class Unsupported(cp.SolverError, ValueError):  # type: ignore[misc]
    """The problem is not one that Secateur can solve. Either library's handlers catch it."""


class Target(QpSolver):  # type: ignore[misc]
    """Receives the compiled program as it is, with no values put in."""

    MIP_CAPABLE = True

    def name(self) -> str:
        return "SECATEUR"

    def import_solver(self) -> None:
        """It is imported already."""

    def cite(self, data: Any) -> str:
        return ""

    def can_solve(self, problem_form: Any) -> bool:
        """Say yes, or raise an error that names the cone and where it comes from."""
        if not super().can_solve(problem_form):
            raise Unsupported(
                f"{self._cone_in(problem_form)}, but Secateur solves only linear and quadratic "
                "programs, whose constraints are linear"
            )
        return True

    def _cone_in(self, form: Any) -> str:
        def needs(problem: Any) -> str:
            part = ProblemForm(problem, gp=form._gp, eval_params=form._eval_params)
            if QpSolver.can_solve(self, part):
                return ""
            kinds = {kind.__name__ for kind in part.cones(True) - set(self.SUPPORTED_CONSTRAINTS)}
            return " and ".join(sorted({_CONES.get(kind, f"a {kind} cone") for kind in kinds}))

        return next(blamed(form._problem, needs, "needs"), "the problem needs a cone")

    def apply(self, problem: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        if problem.cone_dims.zero + problem.cone_dims.nonneg != problem.constr_size:
            raise Unsupported("the problem needs a cone, but Secateur takes linear constraints")
        return {settings.PARAM_PROB: problem}, {}

    def solve_via_data(self, *arguments: Any) -> Any:
        raise Unsupported("this only compiles: solve with secateur_cvxpy.Secateur()")

    def invert(self, solution: Any, inverse_data: Any) -> Any:
        return solution


def blamed(problem: Any, fault: Callable[[Any], str], verb: str) -> Iterator[str]:
    """Describe the objective and each constraint in which, by itself, `fault` finds something."""
    parts = [("the objective", problem.objective.expr, cp.Problem(problem.objective))]
    for at, constraint in enumerate(problem.constraints):
        parts.append((f"constraint {at}", constraint, cp.Problem(cp.Minimize(0), [constraint])))
    for place, part, alone in parts:
        if found := fault(alone):
            text = " ".join(str(part).split())
            text = text if len(text) <= _SHOWN else f"{text[:_SHOWN]} ..."
            yield f"{place}, `{text}`, {verb} {found}"


def variable_names(variables: Iterable[Any]) -> list[str]:
    """Name each variable. CVXPY's made-up names differ from one problem to the next; ours last."""
    names = []
    for position, variable in enumerate(variables):
        made_up = variable.name().removeprefix(settings.VAR_PREFIX).isdigit()
        names.append(f"{settings.VAR_PREFIX}{position}" if made_up else variable.name())
    return names
