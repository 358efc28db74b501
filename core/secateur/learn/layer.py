"""What all layers share, and the loss that any of them makes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ..arrays import Floats
from .engine.minibatch import Minibatch
from .engine.tensors import float_tensor, like, to_array
from .loss import Loss, checked_reduction
from .method import Method
from .methods.surrogates import squared_error

#: Given the gradient by the decisions and the names of some parameters, returns a gradient for
#: each, with a leading axis.
Backward = Callable[[Floats, Sequence[str]], Sequence[Floats]]


class Layer(Method):
    """Differentiable decisions from predictions. Call it as `layer(predicted, **known)`."""

    #: Whether gradients also flow to known parameters.
    differentiates_known = False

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
        tensors = {self.oracle.target: float_tensor("predicted", predicted)}
        for name, value in known.items():
            if getattr(value, "requires_grad", False) and torch.is_grad_enabled():
                if not self.differentiates_known:
                    raise ValueError(f"{type(self).__name__} has no gradient by {name}: detach it")
                tensors[name] = value
        minibatch = Minibatch(self.oracle, predicted, keys=keys, known=known)
        x, backward = self.decide(minibatch)
        decisions = _Decided.apply(x, backward, list(tensors), *tensors.values())
        return decisions[0] if minibatch.single else decisions

    def decide(self, minibatch: Minibatch) -> tuple[Floats, Backward]:
        """Return the decisions, and the function that differentiates them."""
        raise NotImplementedError


class _Decided(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: Floats, backward: Backward, names: list[str], *tensors: torch.Tensor
    ) -> torch.Tensor:
        context.pull_back, context.names = backward, names
        context.inputs = [tensor.detach() for tensor in tensors]
        return like(x, tensors[0])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, cotangent: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gradients = context.pull_back(to_array("the gradient", cotangent), context.names)
        pairs = zip(gradients, context.inputs, strict=True)
        # A value shared by the batch, or by all entries, gathers their gradients.
        return None, None, None, *(like(g, tensor).sum_to_size(tensor.shape) for g, tensor in pairs)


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
        layer.oracle.problem.check_target(layer.oracle.target)
        self.layer, self.oracle, self.prediction_weight = layer, layer.oracle, prediction_weight
        self.reduction = checked_reduction(reduction)

    def evaluate(self, minibatch: Minibatch) -> tuple[Floats, Floats]:
        x, backward = self.layer.decide(minibatch)
        if minibatch.decisions is not None:
            values, cotangent = squared_error(x, minibatch.decisions)
        else:
            truth = minibatch.at(minibatch.true)
            values = minibatch.objectives(x, truth)
            cotangent = minibatch.problem.sign * minibatch.problem.objective_gradient(x, truth)
        if not torch.is_grad_enabled():
            gradient = 0 * minibatch.predicted
        else:
            (gradient,) = backward(cotangent, [self.oracle.target])
        if weight := self.prediction_weight / self.oracle.unit:
            errors, slopes = squared_error(minibatch.predicted, minibatch.true)
            values, gradient = values + weight * errors, gradient + weight * slopes
        return values, gradient
