"""Losses that stand in for the regret."""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from ...arrays import Floats
from ...problems.base import Problem
from ..engine.family import WHICH, Family
from ..engine.minibatch import Minibatch
from ..engine.tensors import by_label, float_tensor
from ..loss import Loss
from ..method import positive
from .pushing import restated


class TwoStage(Loss):
    """The baseline: the error of the predictions, with no regard for decisions.

    Args:
        criterion: A loss of torch, such as `torch.nn.BCELoss()`, or a function like one that gives
            a batch's mean. None is the mean squared error.
    """

    linear = False

    def __init__(
        self,
        problem: Problem,
        *positional: Any,
        criterion: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(problem, *positional, **arguments)
        if isinstance(criterion, type) or not (criterion is None or callable(criterion)):
            raise ValueError(f"criterion must be like torch.nn.L1Loss(), not {criterion!r}")
        is_module = isinstance(criterion, torch.nn.Module)
        self.criterion = copy.deepcopy(criterion) if is_module else criterion

    def _loss(
        self,
        predicted: torch.Tensor,
        true: Any,
        decisions: Any,
        optima: Any,
        keys: Any,
        known: dict[str, Any],
    ) -> torch.Tensor:
        """All in torch, which gives derivatives of any order and mode."""
        parameter, criterion = self.oracle.parameter, self.criterion
        # The tensors of torch.func have no numbers to check.
        if true is None or not torch._C._are_functorch_transforms_active():
            checked = self._minibatch(predicted, true, decisions, optima, keys, known)
            true = true if torch.is_tensor(true) else checked.true
        with torch.device("cpu") if criterion else nullcontext():
            ours, theirs = (
                _batch(tensor.cpu().double(), parameter.shape)
                for tensor in (predicted, float_tensor("true", by_label(parameter, true)))
            )
            if ours.shape != theirs.shape:
                raise ValueError(f"there are {len(ours)} predictions but {len(theirs)} true values")
            if isinstance(criterion, torch.nn.Module):  # Its weights must match these tensors.
                with torch.inference_mode(False):
                    criterion.to("cpu", torch.float64)
            if isinstance(self.oracle.problem, Family):
                loss = self._without_padding(
                    ours, theirs, self.oracle.problem.entries[known[WHICH]]
                )
            elif self.reduction != "none" or predicted.shape == parameter.shape:
                loss = (criterion or torch.nn.functional.mse_loss)(ours, theirs).mean()
                loss = loss * len(ours) if self.reduction == "sum" else loss
            elif criterion is None:
                loss = (ours - theirs).square().reshape(len(ours), -1).mean(dim=1)
            else:
                pairs = zip(ours.split(1), theirs.split(1), strict=True)
                loss = torch.stack([criterion(*pair).mean() for pair in pairs])
        return loss.to(predicted.dtype).to(predicted.device)

    def _without_padding(self, ours: torch.Tensor, theirs: torch.Tensor, lengths: Any) -> Any:
        if self.criterion is None:
            losses = (ours - theirs).square().sum(dim=1) / torch.from_numpy(lengths)
        else:
            rows = zip(ours.split(1), theirs.split(1), lengths.tolist(), strict=True)
            losses = torch.stack([self.criterion(a[:, :n], b[:, :n]).mean() for a, b, n in rows])
        return losses if self.reduction == "none" else getattr(losses, self.reduction)()


def _batch(tensor: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    return tensor if tensor.ndim > len(shape) else tensor.expand(1, *shape)


class SPOPlus(Loss):
    """The SPO+ loss of Elmachtoub and Grigas: convex, and at least the regret.

    It is the regret of the true optimum under the costs `2 * predicted - true`. Where those make
    a negative cycle, its rival is the best route under them clipped at zero, and the loss is then
    no longer a bound.
    """

    surrogate = piecewise_linear = True

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        best, shifted = minibatch.best, 2 * minibatch.predicted - minibatch.true
        clipped = minibatch.clip(shifted)
        instances = minibatch.exactly_at(shifted)
        solved = instances if clipped is shifted else minibatch.exactly_at(clipped)
        rival = minibatch.solve(solved, "2 * predicted - true")
        values = minibatch.objectives(best, instances)
        gradient = minibatch.slopes(best, solved) - minibatch.slopes(rival.x, solved)
        gradient *= 2
        if clipped is shifted:
            return values - minibatch.problem.sign * rival.objective, gradient
        values = values - minibatch.objectives(rival.x, instances)
        gradient[values < 0] = 0.0  # The true optimum is then the better rival.
        return np.maximum(values, 0.0), gradient


class PerturbationGradient(Loss):
    """The PG loss of Huang and Gupta: a finite difference of the optimal value along the truth.

    Args:
        step: The width h in `(z(predicted) - z(predicted - h * true)) / h`, where both
            stand for whole objectives, with their fixed costs.
        central: Whether to step both ways.
    """

    piecewise_linear = True

    def __init__(
        self, problem: Problem, step: float = 0.1, central: bool = False, **arguments: Any
    ) -> None:
        super().__init__(problem, **arguments)
        self.step, self.central = positive("step", step), central

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        steps = np.array([self.step if self.central else 0.0, -self.step])
        x, truth = (
            self._decide(minibatch, steps).swapaxes(0, 1),
            minibatch.exactly_at(minibatch.true),
        )
        ahead, behind = (
            minibatch.objectives(end) + (step * minibatch.objectives(end, truth) if step else 0.0)
            for end, step in zip(x, steps, strict=True)
        )
        width = steps[0] - steps[1]
        return (ahead - behind) / width, (minibatch.slopes(x[0]) - minibatch.slopes(x[1])) / width

    def _decide(self, minibatch: Minibatch, steps: Floats) -> Floats:
        """Return the best decisions for the predicted objective plus each step of the true one."""
        predicted, true = minibatch.predicted, minibatch.true
        weights = 1 + steps  # The sum counts the fixed costs this many times.
        if self.step >= 1:
            weights[1] = 1.0
            if minibatch.costs(np.zeros_like(true)).any():
                if (whole := restated(self, minibatch)) is None:
                    raise ValueError(
                        f"step must be below 1, not {self.step}: this solver cannot be given "
                        "the fixed costs with a weight of zero or less"
                    )
                predicted, true, weights = whole.predicted, minibatch.costs(true), np.ones(2)
                minibatch = whole
        ends = [(predicted + s * true) / weight for s, weight in zip(steps, weights, strict=True)]
        return minibatch.decide_each(np.stack(ends, axis=1), "the shifted predictions").x
