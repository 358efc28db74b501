"""Keeping autograd and `torch.compile` from getting work done in NumPy silently wrong."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import torch
from torch.autograd.forward_ad import unpack_dual

Function = TypeVar("Function", bound=Callable[..., Any])


def uncompiled(function: Function) -> Function:
    """Make `torch.compile` call a function as it is, without importing the compiler for that."""
    hidden: list[Callable[..., Any]] = []

    @wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        if "torch._dynamo" not in sys.modules:
            return function(*positional, **named)
        if not hidden:
            hidden.append(torch.compiler.disable(function))
        return hidden[0](*positional, **named)

    return call  # type: ignore[return-value]


def is_tracked(value: Any) -> bool:
    """Whether this is a tensor that autograd may differentiate by, in either mode."""
    return isinstance(value, torch.Tensor) and (
        (value.requires_grad and torch.is_grad_enabled()) or unpack_dual(value).tangent is not None
    )


class ReverseOnly(torch.autograd.Function):
    """A function that refuses forward mode."""

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        raise NotImplementedError("secateur.learn has no forward-mode derivatives: use backward")


def dead_end(complaint: str, result: torch.Tensor, *sources: torch.Tensor) -> torch.Tensor:
    """Return `result`, whose derivative by any of `sources` raises if it is asked for."""
    if any(map(is_tracked, sources)):
        return _DeadEnd.apply(complaint, result.detach(), *sources)
    return result


def last_derivative(owner: str, gradient: torch.Tensor, *sources: torch.Tensor) -> torch.Tensor:
    """`dead_end` for what a backward pass returns."""
    complaint = f"{owner} cannot be differentiated twice, as Hessians and autograd's jvp need"
    return dead_end(complaint, gradient, *sources)


def first_order(owner: str, tensor: torch.Tensor) -> torch.Tensor:
    """Return the tensor, through which only first derivatives in reverse mode may then pass."""
    return _FirstOrder.apply(owner, tensor) if is_tracked(tensor) else tensor


class _FirstOrder(ReverseOnly):
    @staticmethod
    def forward(context: Any, owner: str, tensor: torch.Tensor) -> torch.Tensor:
        context.owner = owner
        context.save_for_backward(tensor)
        return tensor.clone()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, last_derivative(context.owner, gradient, gradient, *context.saved_tensors)


class _DeadEnd(ReverseOnly):
    @staticmethod
    def forward(context: Any, complaint: str, result: torch.Tensor, *sources: Any) -> torch.Tensor:
        context.complaint = complaint
        return result.clone()

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> Any:
        raise RuntimeError(context.complaint)
