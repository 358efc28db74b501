"""What all layers share, and the loss that any of them makes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ..arrays import Floats, Indices
from .engine.autograd import ReverseOnly, is_tracked, last_derivative, uncompiled
from .engine.family import Family
from .engine.first_stage import check_objective_target
from .engine.minibatch import Minibatch
from .engine.oracles import by_problem, joined
from .engine.ragged import Ragged
from .engine.tensors import by_label, float_tensor, like, to_array
from .engine.unit import Unit
from .loss import Loss, checked_reduction, per_row, row_dots
from .method import Method

#: Given the gradient by the decisions and the names of some parameters, returns a gradient for
#: each, with a leading axis.
Backward = Callable[[Floats, Sequence[str]], Sequence[Floats]]


class Layer(Method):
    """Differentiable decisions from predictions. Call it as `layer(predicted, **known)`."""

    #: Whether gradients also flow to known parameters.
    differentiates_known = False
    #: Whether `decide` differentiates by the clipped predictions, rather than by those given.
    clips_first = True

    @uncompiled
    def forward(
        self,
        predicted: torch.Tensor,
        *,
        keys: Any = None,
        known: Mapping[str, Any] | None = None,
        **named: Any,
    ) -> torch.Tensor:
        """Return the decisions for one instance or a batch. The arguments are those of a loss."""
        known = {**(known or {}), **named}
        if isinstance(self.oracle.problem, Family):
            ragged = Ragged(self.oracle.problem, predicted, known)
            return ragged.as_given(
                self._layer(ragged.targets("predicted", predicted), keys, ragged.known)
            )
        return self._layer(predicted, keys, known)

    def _layer(self, predicted: Any, keys: Any, known: Mapping[str, Any]) -> torch.Tensor:
        owner, target = type(self).__name__, self.oracle.target
        predicted = float_tensor("predicted", by_label(self.oracle.parameter, predicted))
        tracked = {name: value for name, value in known.items() if is_tracked(value)}
        if tracked and not self.differentiates_known:
            raise ValueError(f"{owner} has no gradient by {next(iter(tracked))}: detach it")
        lasting = bool(tracked) or is_tracked(predicted)
        minibatch = Minibatch(self.oracle, predicted, keys=keys, known=known, lasting=lasting)
        x, backward = self.decisions(minibatch)
        names = [target, *tracked]
        decisions = Decisions.apply(x, backward, names, owner, predicted, *tracked.values())
        return decisions[0] if minibatch.single else decisions

    def decisions(self, minibatch: Minibatch) -> tuple[Floats, Backward]:
        """`decide`, with the gradient by the target, which comes first, taken through the clip."""
        if self.splits(minibatch):
            return self._decisions_by_problem(minibatch)
        x, backward = self.decide(minibatch)

        def through_clip(cotangent: Floats, names: Sequence[str]) -> Sequence[Floats]:
            by_target, *others = backward(cotangent, names)
            return [minibatch.through_clip(by_target), *others]

        return x, through_clip if self.clips_first else backward

    def _decisions_by_problem(self, minibatch: Minibatch) -> tuple[Floats, Backward]:
        parts = by_problem(minibatch, self.decisions)

        def backward(cotangent: Floats, names: Sequence[str]) -> list[Floats]:
            found = [
                (rows, back(cotangent[rows, : x.shape[1]], names)[0]) for rows, (x, back) in parts
            ]
            return [joined(found, minibatch.predicted.shape)]

        shape = len(minibatch), minibatch.problem.size
        return joined([(rows, x) for rows, (x, _) in parts], shape), backward

    def decide(self, minibatch: Minibatch) -> tuple[Floats, Backward]:
        """Return the decisions, and the function that differentiates them."""
        raise NotImplementedError


class Decisions(ReverseOnly):
    """A layer's step in autograd's graph."""

    @staticmethod
    def forward(
        context: Any, x: Floats, backward: Backward, names: list[str], owner: str, *tensors: Any
    ) -> torch.Tensor:
        context.pull_back, context.names, context.owner = backward, names, owner
        context.inputs = [tensor.detach() for tensor in tensors]
        context.save_for_backward(*tensors)
        return like(x, tensors[0])

    @staticmethod
    @uncompiled
    def backward(context: Any, cotangent: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        found = context.pull_back(to_array("the gradient", cotangent), context.names)
        sources = (cotangent, *context.saved_tensors) if torch.is_grad_enabled() else (cotangent,)
        # A value shared by the batch, or by all entries, gathers their gradients.
        gradients = (
            last_derivative(context.owner, like(g, tensor).sum_to_size(tensor.shape), *sources)
            for g, tensor in zip(found, context.inputs, strict=True)
        )
        return None, None, None, None, *gradients


class DecisionLoss(Loss):
    """Turns a layer into a loss: the true objective of its decisions, negated when maximising.

    Given `decisions=` in place of true values, it is the mean squared distance to those.

    Args:
        layer: Any layer of `secateur.learn`.
        prediction_weight: Adds this much of the predictions' mean squared error, divided by the
            target's unit: a hybrid with the two-stage loss.
        reduction: As for every loss.
    """

    imitates = True

    def __init__(
        self, layer: Layer, prediction_weight: float = 0.0, reduction: str = "mean"
    ) -> None:
        torch.nn.Module.__init__(self)  # The oracle is the layer's.
        if not isinstance(layer, Layer):
            raise ValueError(f"DecisionLoss needs a layer, not a {type(layer).__name__}")
        if not 0 <= prediction_weight < float("inf"):
            raise ValueError(f"prediction_weight must be zero or more, not {prediction_weight}")
        check_objective_target(layer.oracle.problem, layer.oracle.target)
        self.layer, self.oracle, self.prediction_weight = layer, layer.oracle, prediction_weight
        self.reduction, self.unit = checked_reduction(reduction), Unit()

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        x, backward = self.layer.decisions(minibatch)
        if minibatch.decisions is not None:
            values, cotangent = _squared_error(x, minibatch.decisions, minibatch.lengths(True))
        else:
            truth = minibatch.exactly_at(minibatch.true)
            values = minibatch.objectives(x, truth)
            cotangent = minibatch.problem.sign * minibatch.problem.objective_gradient(x, truth)
        if not torch.is_grad_enabled():
            gradient = 0 * minibatch.predicted
        else:
            (gradient,) = backward(cotangent, [self.oracle.target])
        if self.prediction_weight:
            weight = self.prediction_weight / self.unit.of(minibatch.typical(minibatch.true))
            errors, slopes = _squared_error(
                minibatch.predicted, minibatch.true, minibatch.lengths()
            )
            values, gradient = values + weight * errors, gradient + weight * slopes
        return values, gradient


def _squared_error(values: Floats, wanted: Floats, lengths: Indices) -> tuple[Floats, Floats]:
    """Return each row's mean squared error, and its gradient."""
    error = values - wanted
    return row_dots(error, error) / lengths, error * per_row(2 / lengths, error)
