"""A differentiable layer for coverage problems."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ..arrays import Floats
from ..contracts.memory import Memory
from ..problems.parameters import Values
from ..problems.selection import Coverage
from .engine.tensors import decisions_by_label, float_tensor, like, to_array
from .methods.rounding import pipage
from .methods.smoothed import SmoothedLayer, Smoother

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

    def _smooth(self, values: Values, gamma: float, memory: Memory | None) -> Any:
        if self.gamma is None and self._most:
            return _AtOwnScale(self._smoother, values, self._most, memory)
        return super()._smooth(values, gamma, memory)

    def _warn_if_flat(self, solves: list[Any], names: Sequence[str], gamma: float) -> None:
        if self.gamma is None and self._most:
            gamma = max(solve.gamma for solve in solves)
        super()._warn_if_flat(solves, names, gamma)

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


class _AtOwnScale:
    """A smoothed solve at the default gamma, which moves with the instance."""

    def __init__(
        self, smoother: Smoother, values: Values, budget: int, memory: Memory | None
    ) -> None:
        probabilities, weights = values["probabilities"], values["weights"].copy()
        gains, total = probabilities @ weights, weights.sum()
        best = gains.argpartition(-budget)[-budget:]
        share = gains[best].sum() / total if total else 1.0
        if LEAST_SHARE < share < 1:
            reach = probabilities[best].sum(axis=0)
        else:
            best, reach = best[:0], np.full(len(weights), np.clip(share, LEAST_SHARE, 1))
        covered = float(reach @ weights) or 1.0
        self.gamma = covered / (2 * budget**2)
        self._solve = smoother.solve(values, self.gamma, memory)
        self.status, self.x = self._solve.status, self._solve.x
        self._weights, self._best, self._reach, self._covered = weights, best, reach, covered

    def gradients(self, cotangent: Floats, names: Sequence[str]) -> Mapping[str, Floats]:
        found = self._solve.gradients(cotangent, list({*names, "weights"}))
        # Raising gamma by some share moves x as lowering all weights by that share does.
        by_covered = -(found["weights"] @ self._weights) / self._covered
        if "probabilities" in names:
            found["probabilities"][self._best] += by_covered * self._weights
        found = {**found, "weights": found["weights"] + by_covered * self._reach}
        return {name: found[name] for name in names}
