"""What every problem states, a third party's too."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..arrays import Floats
from ..contracts.solution import Solution
from ..messages import choices
from .parameters import Instances, Parameter, Values

if TYPE_CHECKING:
    from .linear import LinearProblem


class Problem(ABC):
    """Fixed structure plus named parameters. A subclass needs only `objective`.

    Args:
        size: The number of entries in a decision `x`.
        parameters: The numbers that may change between solves.
        sense: "min" or "max".
    """

    #: False if parameters also set numbers that backends compile, such as a matrix's entries.
    rigid = True
    #: Details of a solution, each a sequence, that a table of results shows in place of `x`.
    reported: tuple[str, ...] = ()

    def __init__(self, size: int, parameters: Iterable[Parameter], sense: str = "min") -> None:
        if sense not in ("min", "max"):
            raise ValueError(f"sense must be 'min' or 'max', not {sense!r}")
        self.size = size
        self.sense = sense
        self._parameters = {parameter.name: parameter for parameter in parameters}
        self._required = [name for name, p in self._parameters.items() if p.required]
        self._defaults = {name: p.default for name, p in self._parameters.items()}

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and name in self.__dict__:
            raise AttributeError(f"problems are immutable: pass {name} to solve, or build anew")
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Backends recognise a default by its identity, which pickling does not keep.
        self.__dict__.update(state)
        self._defaults = {name: p.default for name, p in self._parameters.items()}

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """The parameters, by name."""
        return MappingProxyType(self._parameters)

    @property
    def sign(self) -> float:
        """The factor that turns the objective into one to minimise."""
        return 1.0 if self.sense == "min" else -1.0

    @property
    def names(self) -> Sequence[str]:
        """A name for each entry of a decision."""
        return [f"x{index}" for index in range(self.size)]

    def solve_size(self) -> int | None:
        """Count the numbers that a solve's time grows with; None if a small one may be slow."""
        return None

    def parameter(self, name: str) -> Parameter:
        """Return a parameter, or raise a ValueError that suggests the right name."""
        if name not in self._parameters:
            raise ValueError(f"unknown parameter {name!r}: {choices(name, self._parameters)}")
        return self._parameters[name]

    def _matrix_rule(self, name: str) -> Any:
        """Return what checks other values for the matrix of this name, if there is one."""
        return None

    def _checker(self, name: str, matrices: bool) -> Any:
        rule = self._parameters.get(name) or (matrices and self._matrix_rule(name))
        return rule or self.parameter(name)

    def instance(self, given: Mapping[str, Any], matrices: bool = False) -> Values:
        """Check one instance. A parameter left out has the problem's own value.

        With `matrices` it may also hold those, such as `A`, that only `with_structure` reads.
        """
        values = self._defaults.copy()
        for name, value in given.items():
            values[name] = (self._parameters.get(name) or self._checker(name, matrices)).check(
                value
            )
        for name in self._required:
            if name not in given:
                self._parameters[name].check(values[name])
        return values

    def instances(
        self, given: Mapping[str, Any], checked: Values | None = None, matrices: bool = False
    ) -> Instances:
        """Check a batch. Values without a leading axis are shared by all its instances.

        Those in `checked` have passed `Parameter.check_batch` already.
        """
        checked = dict(checked or {})
        checked |= {n: self._checker(n, matrices).check_batch(value) for n, value in given.items()}
        varying = {n: a for n, a in checked.items() if a.shape != self._checker(n, True).shape}
        if not varying:
            named = f" ({', '.join(given)}: none has one)" if given else ""
            raise ValueError(f"a batch needs a parameter with a leading axis of instances{named}")
        if len({len(array) for array in varying.values()}) > 1:
            counts = ", ".join(f"{name} has {len(array)}" for name, array in varying.items())
            raise ValueError(f"the numbers of instances differ: {counts}")
        for name in self._required:
            if name not in checked:
                self._parameters[name].check(self._defaults[name])
        shared = {n: a for n, a in (self._defaults | checked).items() if n not in varying}
        return Instances(shared, varying)

    @abstractmethod
    def objective(self, x: Floats, values: Values) -> float:
        """Evaluate the objective of one instance at `x`."""

    def objectives(self, x: Floats, instances: Instances) -> Floats:
        """Evaluate each instance's objective at its row of `x`."""
        return np.array([self.objective(*pair) for pair in zip(x, instances, strict=True)])

    def objective_gradient(self, x: Floats, instances: Instances) -> Floats:
        """Differentiate each instance's objective by x. This default takes it to be linear in x."""
        here = self.objectives(x, instances)
        return np.array(
            [self.objectives(x + step, instances) - here for step in np.eye(self.size)]
        ).T

    def linear_in(self, target: str) -> bool:
        """Whether the objective may be affine in this parameter; `slopes` checks that it is."""
        return True

    def check_target(self, target: str) -> None:
        """Raise ValueError unless `target` can be predicted: it must not affect feasibility."""
        self.parameter(target)

    def slopes(self, target: str, x: Floats, instances: Instances) -> Floats:
        """Differentiate each instance's objective at its row of `x` by the parameter `target`.

        The objective must be affine in `target`. This default evaluates it once per entry;
        a subclass that knows the formula is faster.
        """
        shape = self.parameter(target).shape
        slopes = np.empty((len(x), *shape))
        for slope, decision, values in zip(slopes.reshape(len(x), -1), x, instances, strict=True):
            probe = np.zeros(shape)
            at_zero = self.objective(decision, values | {target: probe})
            for entry in range(probe.size):
                probe.flat[entry] = 1.0
                slope[entry] = self.objective(decision, values | {target: probe}) - at_zero
                probe.flat[entry] = 0.0
            terms = slope * values[target].ravel()
            error = at_zero + terms.sum() - self.objective(decision, values)
            if abs(error) > 1e-6 * (abs(at_zero) + np.abs(terms).sum()):
                raise ValueError(f"this method needs an objective that is linear in {target!r}")
        return slopes

    def slopes_along(self, target: str, direction: Floats, instances: Instances) -> Floats:
        """Differentiate `slopes` by x, from zero along each row of `direction`.

        This default takes the objective to be affine in x.
        """
        slopes = self.slopes(target, direction, instances)
        if slopes is direction:  # A plain cost.
            return slopes
        return slopes - self.slopes(target, np.zeros_like(direction), instances)

    def clip(self, target: str, predicted: Floats) -> Floats:
        """Move predictions of `target` to the nearest values that have an optimum."""
        return predicted

    def clip_each(self, target: str, predicted: Floats, instances: Instances) -> Floats:
        """`clip` for one row of predictions per instance, where that depends on the instance."""
        return self.clip(target, predicted)

    def with_structure(self, values: Values, previous: Any = None) -> Self:
        """Return the rigid problem, with the same parameters, that compiles this instance.

        If that would equal `previous`, an earlier result, return that very object.
        """
        return self

    def axis_names(self) -> tuple[Sequence[Any], Sequence[Any]]:
        """Return the names by which `follow` matches rows and columns; a range if none."""
        return range(0), range(self.size) if type(self).names is Problem.names else self.names

    def as_linear(self) -> "LinearProblem | None":
        """Restate this as a linear problem with the same parameters, where that is possible."""
        return None

    def from_linear(self, solution: Solution) -> Solution:
        """Translate a solution of `as_linear()` back."""
        return solution


def checked_problem(problem: Any) -> Problem:
    """Return a problem that backends can be trusted with, or raise ValueError."""
    if not isinstance(problem, Problem):
        raise ValueError(
            f"problem must be a secateur problem, not a {type(problem).__name__}: "
            "sc.load makes one from a file, a graph or a model"
        )
    own = type(problem)
    for kind in own.__mro__[1:]:
        # Backends take these by their type, and never call `objective`.
        if vars(kind).get("_fixes_objective") and own.objective is not getattr(kind, "objective"):  # noqa: B009
            raise ValueError(
                f"{own.__name__} changes the objective of {kind.__name__}, which backends would "
                "ignore: derive it from sc.Problem, and give it a backend of its own"
            )
    return problem
