"""Solving with something added to the costs, where the target sets only a part of them."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from ...arrays import Floats
from ...problems.linear import LinearProblem
from ..engine.examples import Examples
from ..engine.minibatch import Minibatch
from ..engine.oracle import Oracle
from ..loss import per_row, row_dots
from ..method import Method

_LIMITS = ("row_lower", "row_upper", "lower", "upper")
#: Restated problems' oracles. Each lasts until that of the original forgets its examples.
_ORACLES: WeakKeyDictionary[Examples, Oracle] = WeakKeyDictionary()
#: Scaling the target cannot weigh the fixed costs by zero or less, so this is their least weight.
_LEAST_WEIGHT = 1e-3


def restated(method: Method, minibatch: Minibatch) -> Minibatch | None:
    """Return the examples with the whole cost as their target, if a solver can be given that."""
    oracle, problem = minibatch.oracle, minibatch.problem
    named = oracle.backend is None or isinstance(oracle.backend, str)
    if not (named and isinstance(problem, LinearProblem) and problem.rigid):
        return None
    if oracle.examples not in _ORACLES:
        plain = problem.altered()
        _ORACLES[oracle.examples] = Oracle(plain, "cost", oracle.backend, **method.oracle_arguments)
    data, usual = problem.data(minibatch.at(minibatch.predicted).merged()), problem.defaults
    known = {n: getattr(data, n) for n in _LIMITS if getattr(data, n) is not getattr(usual, n)}
    return Minibatch(_ORACLES[oracle.examples], minibatch.costs(minibatch.predicted), known=known)


class Push:
    """Multiples of a gradient by the decisions, added to the costs of a minimisation.

    Attributes:
        full_step: The multiple that moves the predicted costs by their own length.
    """

    def __init__(self, method: Method, minibatch: Minibatch, cotangent: Floats) -> None:
        self._minibatch, problem = minibatch, minibatch.problem
        self._change, self._direction = problem.sign * cotangent, minibatch.as_target(cotangent)
        self._restated: Minibatch | None = None
        self._fixed_share: Floats | None = None
        here, along = minibatch.clipped, self._direction
        if isinstance(problem, LinearProblem):
            here = minibatch.costs(here)
        if not np.array_equal(self._direction, self._change):  # The target is not the cost itself.
            fixed = minibatch.costs(np.zeros_like(minibatch.predicted))
            if isinstance(problem, LinearProblem) or fixed.any():
                here, along = minibatch.costs(minibatch.clipped), cotangent
                self._restated = restated(method, minibatch)
                if self._restated is None:
                    self._direction, self._fixed_share = self._closest(fixed)
        self.full_step = _length(here) / _length(along)

    def slopes(self, samples: Floats, step: float) -> Floats:
        """Return the slopes of the best decisions, for several predictions of each example."""
        minibatch, what = self._minibatch, "the predictions moved along the gradient"
        if self._restated is not None:
            each = [minibatch.costs(sample) for sample in samples.swapaxes(0, 1)]
            pushed = np.stack(each, axis=1) + step * self._change[:, None]
            x = self._restated.decide_each(pushed, what).x
            return np.stack([minibatch.slopes(one) for one in x.swapaxes(0, 1)], axis=1)
        pushed = samples + step * self._direction[:, None]
        if self._fixed_share is not None:
            pushed /= per_row(np.maximum(1 + step * self._fixed_share, _LEAST_WEIGHT), pushed)
        return minibatch.decide_each(pushed, what).slope

    def _closest(self, fixed: Floats) -> tuple[Floats, Floats]:
        """Return the change of the target, and the share of the fixed costs, nearest to the push.

        They match it exactly if it is a multiple of true costs.
        """
        minibatch, shape, size = self._minibatch, self._direction.shape, self._direction.size

        def forward(both: Floats) -> Floats:
            moved = minibatch.costs(both[:size].reshape(shape).copy())
            return (moved + (both[size:, None] - 1) * fixed).ravel()

        def back(flat: Floats) -> Floats:
            change = flat.reshape(fixed.shape)
            by_target = minibatch.problem.sign * minibatch.as_target(change)
            return np.r_[by_target.ravel(), row_dots(change, fixed)]

        to_cost = LinearOperator((fixed.size, size + len(fixed)), forward, back, dtype=float)
        both = lsqr(to_cost, self._change.ravel(), iter_lim=100)[0]
        return both[:size].reshape(shape), both[size:]


def _length(array: Floats) -> float:
    return float(np.linalg.norm(array)) or 1.0
