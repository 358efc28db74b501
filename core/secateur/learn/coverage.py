"""A differentiable layer for coverage problems."""

from typing import Any

import numpy as np
import torch

from ..problems.selection import Coverage
from .rounding import pipage
from .smoothed import SmoothedLayer
from .tensors import float_tensor, like, to_array


class CoverageLayer(SmoothedLayer):
    """Fractional selections that maximise expected coverage less `gamma * |x|^2`.

    This is the method of Wilder, Dilkina and Tambe (AAAI 2019), with the penalty added: without
    it the selections are whole, and their gradient is zero.

    Args:
        problem: A `Coverage`.
        gamma: The weight of the penalty. None is the problem's total weight over twice its
            squared budget, which keeps the choice among similar items fractional.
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
        if gamma is None:
            total_weight = float(problem.parameter("weights").default.sum()) or 1.0
            gamma = total_weight / (2 * max(problem.budget, 1) ** 2)
        super().__init__(problem, gamma, target=target, backend=backend, **oracle_arguments)
        self._items, self._most = problem.size, problem.budget

    def round(self, x: Any, seed: int | None = None) -> torch.Tensor:
        """Draw a 0/1 selection within the budget from each fractional one, by pipage rounding.

        Item i is chosen with the chance `x[i]`, and the expected coverage is at least that of `x`.
        """
        x = float_tensor("x", x)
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
