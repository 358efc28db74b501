"""A plain Python function as a solver."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import as_floats
from ..contracts.offer import Offer
from ..contracts.solution import Solution, Status
from ..hookspecs import hookimpl
from ..problems.base import Problem
from ..problems.parameters import Values


class FunctionBackend:
    """Calls a function with the parameters that it names, or with a problem's only parameter.

    It returns x, None if there is none, or a `Solution`. Nothing proves a bare x optimal, so its
    status is `approximate`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.__name__ = getattr(function, "__name__", "function")

    @hookimpl
    def secateur_open(self, problem: Problem) -> Offer:
        names = list(problem.parameters)
        if len(names) > 1:
            names = [name for name in inspect.signature(self.function).parameters if name in names]
            if not names:
                raise ValueError(
                    f"{self.__name__} must name its arguments after the parameters that it needs: "
                    + ", ".join(problem.parameters)
                )
        return Offer(0, "it was passed as the backend", lambda: names)

    @hookimpl
    def secateur_solve(self, problem: Problem, state: list[str], values: Values) -> Solution:
        if len(values) > len(problem.parameters):
            raise ValueError(
                f"{self.__name__} is a plain function, so cannot take a matrix or a route's ends"
            )
        given = {name: values[name].copy() for name in state}
        answer = self.function(**given) if len(values) > 1 else self.function(*given.values())
        if answer is None or isinstance(answer, Solution):
            return answer or Solution(Status.INFEASIBLE)
        x = as_floats(f"what {self.__name__} returns", answer).copy()
        if x.shape != (problem.size,) or not np.isfinite(x).all():
            raise ValueError(f"{self.__name__} must return {problem.size} numbers, not {answer!r}")
        return Solution(Status.APPROXIMATE, problem.objective(x, values), x)
