"""What the classic and the newer interface share: solving, and the calls of persistent solvers."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

from pyomo.core import Constraint
from pyomo.core.base.block import BlockData
from pyomo.core.staleflag import StaleFlagManager

import secateur as sc

from .answers import Answer, clear, variables_in_use
from .session import Followers, Session
from .survey import Survey, active


class Persistent:
    """Finds every edit by itself, so being told of one matters only where the search is off.

    Attributes:
        solution: The latest solve's `sc.Solution`.
        pruner: The `sc.Pruner` that made it.
    """

    name = "secateur"

    def __init__(self) -> None:
        self.solution: sc.Solution | None = None
        self.pruner: sc.Pruner | None = None
        self._answer: Answer | None = None
        self._followers: Followers = {}
        self._told_of(None)

    def _told_of(self, model: Any) -> None:
        self._model, self._objectives = model, list[Any]()
        self._included: dict[Any, bool] = {}

    def _searches(self, *checks: str) -> bool:
        """Whether the configuration leaves any of these checks for edits on."""
        raise NotImplementedError

    def _solve(self, model: Any, arguments: Mapping[str, Any], tee: bool) -> Answer:
        if not isinstance(model, BlockData):
            Survey(model)  # It says what is wrong.
        if model is not self._model:
            self._told_of(model)
        session = Session.on(model)
        override = self._override if self._included or self._objectives else None
        answer = self._answer = session.solve(model, arguments, tee, self._followers, override)
        self.solution, self.pruner = answer.solution, answer.pruner
        self._followers = session.followers
        return answer

    def _begin(self) -> None:
        self.solution = self._answer = None
        StaleFlagManager.mark_all_as_stale()

    def _clear(self, model: Any) -> None:
        """Take the earlier answer out of a model whose solve has raised."""
        if isinstance(model, BlockData):
            clear(model, variables_in_use(model))

    def _override(
        self, constraints: list[Any], objectives: list[Any]
    ) -> tuple[list[Any], list[Any]]:
        if self._searches("check_for_new_or_removed_constraints", "update_constraints"):
            self._included = {}
        if self._searches("check_for_new_objective"):
            self._objectives = []
        included = dict.fromkeys(constraints, True) | self._included
        return [each for each in included if included[each]], self._objectives or objectives

    def set_instance(self, model: Any, **ignored: Any) -> None:
        """Name the model that the next calls speak of. It is read when it is solved."""
        Survey(model)
        self._told_of(model)

    def add_constraints(self, cons: Iterable[Any]) -> None:
        self._included |= dict.fromkeys(cons, True)

    def remove_constraints(self, cons: Iterable[Any]) -> None:
        self._included |= dict.fromkeys(cons, False)

    def add_block(self, block: Any) -> None:
        self.add_constraints(active(block, Constraint))

    def remove_block(self, block: Any) -> None:
        self.remove_constraints(active(block, Constraint))

    def set_objective(self, obj: Any) -> None:
        self._objectives = [obj]

    def update(self, *components: Any, **named: Any) -> None:
        """Do nothing: each solve reads the variables and Params as they are."""

    add_variables = remove_variables = update_variables = update
    add_params = remove_params = update_params = update
    add_parameters = remove_parameters = update_parameters = update

    def is_persistent(self) -> bool:
        return True

    def version(self) -> tuple[int, ...]:
        return _version()


@cache
def _version() -> tuple[int, ...]:
    return tuple(int(part) for part in version("secateur").split(".") if part.isdigit())


def summarise(answer: Answer, seconds: float) -> str:
    """Return what `tee` prints."""
    solution = answer.solution
    return (
        f"secateur: {answer.pruner!r}\n{answer.pruner.stats}\n"
        f"{solution.status}, objective {solution.objective:.12g}, {seconds:.3g} s\n"
    )
