"""Choosing a few items to maximise a monotone submodular function."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from math import isfinite
from typing import Any

import numpy as np

from ..arrays import Floats, Indices, whole_number
from .base import Problem
from .matrices import Matrix, MatrixParameter, is_sparse
from .parameters import Instances, Parameter, Values


class Selection(Problem):
    """Choose `budget` items, or all if there are fewer. `x` is 1 at each chosen item."""

    def __init__(
        self,
        size: int,
        budget: int,
        parameters: Iterable[Parameter],
        labels: Iterable[Hashable] | None,
    ) -> None:
        self.budget = min(whole_number("budget", budget), size)
        self.labels: Sequence[Hashable] = range(size) if labels is None else tuple(labels)
        if len(self.labels) != size:
            raise ValueError(f"there are {size} items but {len(self.labels)} labels")
        super().__init__(size, parameters, "max")

    @property
    def names(self) -> Sequence[str]:
        return list(map(str, self.labels))

    def linear_in(self, target: str) -> bool:
        """Whether the objective is known to be linear in this parameter."""
        return False

    def clip(self, target: str, predicted: Floats) -> Floats:
        parameter = self.parameter(target)
        if predicted.size and parameter.low <= predicted.min() <= predicted.max() <= parameter.high:
            return predicted  # Looking costs less than copying a batch of matrices.
        return np.clip(predicted, parameter.low, parameter.high)

    def identity(self) -> int:
        """Return what the fingerprint holds besides the parameters."""
        return self.budget

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size} items, budget={self.budget})"


class MatrixSelection(Selection):
    """Maximise a weighted sum over targets, which items serve as a matrix says."""

    _fixes_objective = True

    def __init__(
        self,
        matrix: MatrixParameter,
        budget: int,
        weights: Any,
        labels: Iterable[Hashable] | None,
    ) -> None:
        items, targets = matrix.shape
        self.matrix_name = matrix.name
        rule = Parameter("weights", np.ones(targets), low=0.0, broadcast=True)
        if weights is not None:
            rule = Parameter("weights", rule.check(weights), low=0.0, broadcast=True)
        super().__init__(items, budget, [matrix, rule], labels)

    @abstractmethod
    def served(self, x: Floats, matrix: Matrix) -> Floats:
        """Return how well `x` serves each target."""

    def objective(self, x: Floats, values: Values) -> float:
        return float(
            self.served(np.asarray(x, dtype=np.float64), values[self.matrix_name])
            @ values["weights"]
        )

    def linear_in(self, target: str) -> bool:
        return self.parameter(target).name == "weights"

    def slopes(self, target: str, x: Floats, instances: Instances) -> Floats:
        if not self.linear_in(target):
            raise ValueError(
                f"this method needs an objective that is linear in {target!r}; only 'weights' is"
            )
        pairs = zip(x, instances, strict=True)
        return np.array([self.served(row, values[self.matrix_name]) for row, values in pairs])

    def slopes_along(self, target: str, direction: Floats, instances: Instances) -> Floats:
        if self.matrix_name in instances.shared:
            return direction @ instances.shared[self.matrix_name]
        pairs = zip(direction, instances, strict=True)
        return np.array([row @ values[self.matrix_name] for row, values in pairs])


class Coverage(MatrixSelection):
    """Choose items to maximise the expected weight of the targets that they cover.

    The parameters are `probabilities` and `weights`. At a fractional `x` the objective is its
    expectation when each item is chosen with the chance `x[i]`: the multilinear extension.

    Args:
        probabilities: Items x targets, dense or sparse: the chance that the item covers the
            target, independently of other items.
        budget: How many items to choose.
        weights: What each target is worth; 1 by default.
        labels: A name for each item, for `solution.items`.
    """

    #: Stands in for a chance of zero, so that a factor can be divided out of a product again.
    NEARLY_ZERO = 1e-30

    def __init__(
        self,
        probabilities: Any,
        budget: int,
        weights: Any = None,
        *,
        labels: Iterable[Hashable] | None = None,
    ) -> None:
        matrix = MatrixParameter("probabilities", probabilities, high=1.0)
        super().__init__(matrix, budget, weights, labels)

    def served(self, x: Floats, matrix: Matrix) -> Floats:
        (used,) = x.nonzero()
        if is_sparse(matrix):
            return 1 - self.terms(x[used], matrix[used])[0]
        return 1 - _fails(x[used], matrix[used]).prod(axis=0)

    def objective_gradient(self, x: Floats, instances: Instances) -> Floats:
        """Differentiate each instance's objective by its row of `x`."""
        gradients = np.empty(x.shape)
        for gradient, row, values in zip(gradients, x, instances, strict=True):
            (used,), matrix = row.nonzero(), values["probabilities"]
            missed, odds = self.terms(row[used], matrix[used])
            uncovered = values["weights"] * missed
            gradient[:] = matrix @ uncovered  # An unused item's odds are its probabilities.
            gradient[used] = odds @ uncovered
        return gradients

    @classmethod
    def terms(cls, x: Floats, probabilities: Matrix) -> tuple[Floats, Matrix]:
        """Return the chance that each target is missed, and the odds `p / (1 - x p)` of each entry.

        Every derivative of the multilinear extension is a product of these two. In both,
        `1 - x p` counts as at least `Coverage.NEARLY_ZERO`.
        """
        if not is_sparse(probabilities):
            fails = _fails(x, probabilities)
            np.maximum(fails, cls.NEARLY_ZERO, out=fails)
            return fails.prod(axis=0), np.divide(probabilities, fails, out=fails)
        odds = probabilities.copy()
        fails = np.maximum(1 - x.repeat(np.diff(odds.indptr)) * odds.data, cls.NEARLY_ZERO)
        odds.data /= fails
        missed = np.ones(odds.shape[1])
        np.multiply.at(missed, odds.indices, fails)
        return missed, odds


def _fails(x: Floats, probabilities: Floats) -> Floats:
    fails = x[:, None] * probabilities
    return np.subtract(1, fails, out=fails)


class FacilityLocation(MatrixSelection):
    """Choose items to maximise the weighted sum of each target's similarity to its best item.

    The parameters are `similarities` and `weights`.

    Args:
        similarities: Items x targets, dense or sparse, and none below zero.
        budget, weights, labels: As for `Coverage`.
    """

    def __init__(
        self,
        similarities: Any,
        budget: int,
        weights: Any = None,
        *,
        labels: Iterable[Hashable] | None = None,
    ) -> None:
        super().__init__(MatrixParameter("similarities", similarities), budget, weights, labels)

    def served(self, x: Floats, matrix: Matrix) -> Floats:
        rows = matrix[np.flatnonzero(x > 0.5)]
        if not is_sparse(rows):
            return rows.max(axis=0, initial=0.0)
        best = np.zeros(rows.shape[1])
        np.maximum.at(best, rows.indices, rows.data)
        return best


class Submodular(Selection):
    """Choose items to maximise a function of your own, which must be monotone and submodular.

    Args:
        function: Called as `function(chosen, **parameters)`, where `chosen` is an array of item
            positions in ascending order, possibly empty. Returns a number.
        items: How many items there are, or a label for each.
        budget: How many items to choose.
        parameters: The default of each array that may change between solves, by name.
    """

    def __init__(
        self,
        function: Callable[..., float],
        items: int | Iterable[Hashable],
        budget: int,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        if not callable(function):
            raise ValueError(f"function must be callable, not a {type(function).__name__}")
        self.function = function
        labels = tuple(items) if isinstance(items, Iterable) else None
        size = whole_number("items", items) if labels is None else len(labels)
        named = [Parameter(name, default) for name, default in (parameters or {}).items()]
        super().__init__(size, budget, named, labels)

    def value(self, chosen: Indices, values: Values) -> float:
        """Call the function on a set of item positions, and check what it returns."""
        result = self.function(np.sort(chosen), **values)
        try:
            if isfinite(result):
                return float(result)
        except TypeError:
            pass
        raise ValueError(f"function returned {result!r} for the items {chosen}, not a number")

    def objective(self, x: Floats, values: Values) -> float:
        return self.value(np.flatnonzero(np.asarray(x) > 0.5), values)
