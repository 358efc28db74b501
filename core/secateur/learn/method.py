"""What losses and layers share: an oracle, and the checks on their settings."""

from numbers import Real
from typing import Any

import torch

from .engine.family import Family, Problems
from .engine.first_stage import check_objective_target
from .engine.minibatch import Minibatch
from .engine.oracles import oracle_for
from .engine.unit import Unit


class Method(torch.nn.Module):
    """A module that solves one problem for predictions of one of its parameters.

    Args:
        problem: The problem that the predictions are for; or a list, of which each example has one.
        target: The predicted parameter.
        backend: As for `Solver`.
        **oracle_arguments: `workers`, `budget` and `first_stage`, as for `Oracle`; `time_limit`,
            `gap`, `options`, `plugins` and `client`, as for `Solver`.
    """

    #: Whether the method needs a target that appears only in the objective, and linearly.
    linear = True
    #: Whether the loss may be lowest where the regret is not, and solves at every step anyway.
    #: Without validation data, `fit` then chooses among a few epochs by their training regret.
    surrogate = False
    #: Whether the method reads a problem's rows, and so takes those of a list one by one.
    explicit = False

    def __init__(
        self, problem: Problems, target: str = "cost", backend: Any = None, **oracle_arguments: Any
    ) -> None:
        super().__init__()
        self.oracle = oracle_for(problem, target, backend, **oracle_arguments)
        self.oracle_arguments, self.unit = oracle_arguments, Unit()
        if self.linear:
            check_objective_target(self.oracle.problem, target)
            if not self.oracle.problem.linear_in(target):
                raise ValueError(
                    f"{type(self).__name__} needs an objective that is linear in {target!r}. "
                    "Use TwoStage, or DecisionLoss on a smoothed layer such as CoverageLayer"
                )

    def splits(self, minibatch: Minibatch) -> bool:
        """Whether these are examples of several problems, which have to be taken one by one."""
        problem = minibatch.problem
        return isinstance(problem, Family) and (self.explicit or not problem.plain)

    def in_units(self, setting: float | None, default: float, minibatch: Minibatch) -> float:
        """Return a setting, or if that is None its default times the unit.

        That is the unit of the predictions; or of the costs, if the predictions move constraints.
        """
        if setting is not None:
            return setting
        values = minibatch.predicted
        try:
            minibatch.problem.check_target(self.oracle.target)
        except ValueError:
            values = minibatch.costs(values)
        return default * self.unit.of(minibatch.typical(values))


def positive(name: str, value: Any) -> Any:
    """Return a setting that is a positive number; raise ValueError on any other."""
    if not (isinstance(value, Real) and 0 < float(value) < float("inf")):
        raise ValueError(f"{name} must be a positive number, not {value!r}")
    return value


def positive_or_none(name: str, value: Any) -> Any:
    return None if value is None else positive(name, value)
