"""A differentiable layer for coverage problems."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..arrays import Floats, Indices
from ..problems.parameters import Instances, Values
from ..problems.selection import Coverage
from .engine.minibatch import Minibatch
from .engine.smoother import Smoothed
from .engine.tensors import decisions_by_label, float_tensor, like, to_array
from .methods.rounding import pipage
from .methods.smoothed import Scale, SmoothedLayer

#: The default gamma counts on at least this share of the total weight, which bounds the gradients.
LEAST_SHARE = 1e-9


class CoverageLayer(SmoothedLayer):
    """Fractional selections that maximise expected coverage less `gamma * |x|^2`.

    This is the method of Wilder, Dilkina and Tambe (AAAI 2019), with the penalty added: without
    it the selections are whole, and their gradient is zero.

    Args:
        problem: A `Coverage`.
        gamma: The weight of the penalty. None follows each instance's scale: what its `budget`
            best items would cover if they did not overlap, over twice the squared budget. That
            keeps the choice among similar items fractional.
        target: "probabilities" or "weights".
        backend, **oracle_arguments: As for every layer.
    """

    def __init__(
        self,
        problem: Coverage,
        gamma: float | None = None,
        target: str = "probabilities",
        backend: Any = None,
        **oracle_arguments: Any,
    ) -> None:
        if not isinstance(problem, Coverage):
            raise ValueError(f"CoverageLayer needs a Coverage problem, not {problem!r}")
        super().__init__(problem, gamma, target=target, backend=backend, **oracle_arguments)
        self._items, self._most = problem.size, problem.budget

    def _scale(self, minibatch: Minibatch, instances: Instances) -> Scale:
        if self.gamma is None and self._most:
            return _AtOwnScale(instances, self._most)
        return super()._scale(minibatch, instances)

    def round(self, x: Any, seed: int | None = None) -> torch.Tensor:
        """Draw a 0/1 selection within the budget from each fractional one, by pipage rounding.

        Item i is chosen with the chance `x[i]`, and the expected coverage is at least that of `x`.
        """
        x = float_tensor("x", decisions_by_label(self.oracle.problem, x))
        if x.ndim not in (1, 2) or x.shape[-1] != self._items:
            raise ValueError(f"x must have {self._items} entries a row, not shape {tuple(x.shape)}")
        random, rows = np.random.default_rng(seed), np.atleast_2d(to_array("x", x))
        rounded = np.empty(rows.shape)
        for result, row in zip(rounded, rows, strict=True):
            # A tensor's own rounding error must not buy one item too many.
            if (total := row.sum()) > self._most * (1 + torch.finfo(x.dtype).eps + 1e-9):
                raise ValueError(f"x sums to {total:g}, but the budget is {self._most}")
            result[:] = pipage(row * (self._most / total) if total > self._most else row, random)
        return like(rounded, x).reshape(x.shape)


class _AtOwnScale(Scale):
    """The default gammas, each of which moves with its instance."""

    def __init__(self, instances: Instances, budget: int) -> None:
        self._parts = [_covered(values, budget) for values in instances]
        super().__init__(np.array([part[-1] for part in self._parts]) / (2 * budget**2))

    def gradients(self, solves: Smoothed, cotangent: Floats, names: Sequence[str]) -> list[Floats]:
        wanted = list(dict.fromkeys([*names, "weights"]))
        found = dict(zip(wanted, solves.gradients(cotangent, wanted), strict=True))
        for row, (weights, best, reach, covered) in enumerate(self._parts):
            # Raising gamma by some share moves x as lowering all weights by that share does.
            by_covered = -(found["weights"][row] @ weights) / covered
            if "probabilities" in names:
                found["probabilities"][row, best] += by_covered * weights
            found["weights"][row] += by_covered * reach
        return [found[name] for name in names]


def _covered(values: Values, budget: int) -> tuple[Floats, Indices, Floats, float]:
    """Return the weights, the best items, their reach of each target, and what they cover."""
    probabilities, weights = values["probabilities"], values["weights"].copy()
    gains, total = probabilities @ weights, weights.sum()
    best = gains.argpartition(-budget)[-budget:]
    share = gains[best].sum() / total if total else 1.0
    if LEAST_SHARE < share < 1:
        reach = probabilities[best].sum(axis=0)
    else:
        best, reach = best[:0], np.full(len(weights), np.clip(share, LEAST_SHARE, 1))
    return weights, best, reach, float(reach @ weights) or 1.0
