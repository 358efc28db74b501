"""Losses over a pool of decisions: contrastive (Mulamba et al.), ranking (Mandi et al.)."""

from typing import Any

import numpy as np
import torch

from ...arrays import Floats, Mask, whole_number
from ...problems.base import Problem
from ..engine.minibatch import Minibatch
from ..loss import Loss, per_row
from ..method import positive, positive_or_none
from .pool import Pool


class PoolLoss(Loss):
    """A loss that compares the pool's objectives. The pool grows by true and predicted optima.

    Args:
        solve_share: The share of calls that solve for their predictions.
        pool_size: About how many decisions are kept.
    """

    def __init__(
        self, problem: Problem, solve_share: float = 1.0, pool_size: int = 1000, **arguments: Any
    ) -> None:
        super().__init__(problem, **arguments)
        if not getattr(self.oracle.problem, "plain", True):
            raise ValueError("a pool serves a list of problems only if the target is their cost")
        if not 0 <= solve_share <= 1:
            raise ValueError(f"solve_share must lie between 0 and 1, not {solve_share!r}")
        self.solve_share, self.pool = solve_share, Pool(whole_number("pool_size", pool_size, 1))

    @property
    def surrogate(self) -> bool:  # type: ignore[override]
        return self.solve_share == 1

    def _grow(self, minibatch: Minibatch) -> tuple[Floats, Floats, Mask]:
        self.pool.trim()
        self.pool.add(minibatch, minibatch.best)
        if self.solve_share == 1 or float(torch.rand(())) < self.solve_share:
            self.pool.add(minibatch, minibatch.decide(minibatch.predicted, "the predictions").x)
        return self.pool.offer(minibatch)


class NCE(PoolLoss):
    """How much worse the best decision looks than the pool's, on average. It can imitate.

    Args:
        centred: Whether to judge by `predicted - true` where there are true values, and to count
            only the decisions that then look better than the best. Without this, `NCE` is linear in
            the predictions and has no minimum, and predicting zero minimises `MAP`.
    """

    imitates = piecewise_linear = True

    def __init__(self, problem: Problem, centred: bool = True, **arguments: Any) -> None:
        super().__init__(problem, **arguments)
        self.centred = centred

    def _weights(self, scores: Floats, usable: Mask) -> Floats:
        return usable / usable.sum(axis=1, keepdims=True)

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        slopes, constants, usable = self._grow(minibatch)
        best, predicted = minibatch.best, minibatch.predicted
        own, scores = minibatch.objectives(best), _scores(predicted, slopes, constants)
        centred = self.centred and minibatch.decisions is None
        if centred:
            own = own - minibatch.objectives(best, minibatch.exactly_at(minibatch.true))
            scores -= _scores(minibatch.true, slopes, constants)
        weights = self._weights(scores, usable)
        if centred:
            weights *= scores < own[:, None]
        total = weights.sum(axis=1)
        gradient = per_row(total, predicted) * minibatch.slopes(best)
        gradient -= (weights @ slopes).reshape(predicted.shape)
        return total * own - (weights * scores).sum(axis=1), gradient


class MAP(NCE):
    """`NCE` against the one decision of the pool that looks best."""

    def _weights(self, scores: Floats, usable: Mask) -> Floats:
        return _lowest(scores, usable)


class RankingLoss(PoolLoss):
    """A loss on how the predictions rank the pool, against how the true values do."""

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        slopes, constants, usable = self._grow(minibatch)
        scores, truth = (
            _scores(v, slopes, constants) for v in (minibatch.predicted, minibatch.true)
        )
        values, by_score = self._compare(minibatch, scores, truth, usable)
        return values, (by_score @ slopes).reshape(minibatch.predicted.shape)

    def _compare(
        self, minibatch: Minibatch, scores: Floats, truth: Floats, usable: Mask
    ) -> tuple[Floats, Floats]:
        """Return each example's loss, and its gradient by the scores."""
        raise NotImplementedError


class PointwiseRanking(RankingLoss):
    """The mean squared error of the pool's objectives."""

    def _compare(
        self, minibatch: Minibatch, scores: Floats, truth: Floats, usable: Mask
    ) -> tuple[Floats, Floats]:
        error, count = (scores - truth) * usable, usable.sum(axis=1)
        return (error * error).sum(axis=1) / count, error * (2 / count[:, None])


class PairwiseRanking(RankingLoss):
    """The mean hinge by which other decisions look better than the best one, less a margin.

    Args:
        margin: None is a tenth of the target's unit. At 0, predicting zero is optimal.
    """

    piecewise_linear = True

    def __init__(self, problem: Problem, margin: float | None = None, **arguments: Any) -> None:
        super().__init__(problem, **arguments)
        self.margin = margin and positive("margin", margin)

    def _compare(
        self, minibatch: Minibatch, scores: Floats, truth: Floats, usable: Mask
    ) -> tuple[Floats, Floats]:
        best = _lowest(truth, usable)
        margin = self.in_units(self.margin, 0.1, minibatch)
        excess = margin + (best * scores).sum(axis=1, keepdims=True) - scores
        rivals = np.maximum(usable.sum(axis=1, keepdims=True) - 1, 1)
        weights = (usable & (excess > 0) & (best == 0)) / rivals
        return (weights * excess).sum(axis=1), best * weights.sum(axis=1, keepdims=True) - weights


class ListwiseRanking(RankingLoss):
    """The cross-entropy from the true to the predicted softmin over the pool.

    Args:
        temperature: None is the target's unit.
    """

    def __init__(
        self, problem: Problem, temperature: float | None = None, **arguments: Any
    ) -> None:
        super().__init__(problem, **arguments)
        self.temperature = positive_or_none("temperature", temperature)

    def _compare(
        self, minibatch: Minibatch, scores: Floats, truth: Floats, usable: Mask
    ) -> tuple[Floats, Floats]:
        temperature = self.temperature or self.unit.of(minibatch.typical(minibatch.true))
        logits = torch.from_numpy(
            np.where(usable, np.stack((scores, truth)) / -temperature, -1e300)
        )
        logarithms = logits.log_softmax(dim=2)
        believed, wanted = logarithms.exp().numpy()
        return -(wanted * logarithms[0].numpy()).sum(axis=1), (wanted - believed) / temperature


def _scores(values: Floats, slopes: Floats, constants: Floats) -> Floats:
    return values.reshape(len(values), -1) @ slopes.T + constants


def _lowest(scores: Floats, usable: Mask) -> Floats:
    """Mark the lowest usable score of each row with a 1."""
    marks = np.zeros_like(scores)
    marks[np.arange(len(marks)), np.where(usable, scores, np.inf).argmin(axis=1)] = 1.0
    return marks
