"""Letting one learning rate suit targets of any scale, while the model keeps its units."""

import copy
from typing import Any

import torch

#: A model whose outputs are this many times too large or small for the targets is taken as new.
FAR_OFF = 8.0


def spread(targets: torch.Tensor) -> float:
    """Return the unit of the targets: the standard deviation of those that vary."""
    varying = targets[:, _varies(targets)].double()
    return float(varying.std(correction=0)) or _size(varying) or 1.0


@torch.no_grad()
def suit_output_layer(
    model: torch.nn.Module, features: torch.Tensor, targets: torch.Tensor, move: bool
) -> tuple[list[torch.nn.Parameter], float]:
    """Return the parameters that set the scale of the output, and a factor for their rate.

    There are none if the output does not grow with them, as after a sigmoid. With `move`, outputs
    that are far off the scale of the targets are first brought to it.
    """
    layer = _last_layer(model, features)
    if layer is None or model(features).numel() != targets.numel():
        return [], 1.0
    weights = [weight for weight in layer.parameters(recurse=False) if weight.requires_grad]
    unit, varies = spread(targets), _varies(targets)
    gain, linear = _gain(model, layer, weights, features)
    if not gain or not (linear or unit > gain):  # A softplus is linear only on a large scale.
        return [], 1.0

    def outputs() -> torch.Tensor:
        return model(features).reshape(targets.shape)

    size, wanted = _size(outputs()[:, varies]), _size(targets[:, varies])
    if move and not wanted / FAR_OFF <= size <= wanted * FAR_OFF:
        for weight in weights:
            weight.mul_(0.5 * unit / (size or 1.0))
        bias = getattr(layer, "bias", None)
        if any(bias is weight for weight in weights):
            assert bias is not None
            residual = (targets - outputs())[:, varies] / gain
            bias.add_(residual.mean(0) if bias.shape == residual.shape[1:] else residual.mean())
    return weights, max(unit, abs(float((targets - outputs())[:, varies].mean()))) / abs(gain)


def _gain(
    model: torch.nn.Module, layer: torch.nn.Module, weights: list[Any], features: torch.Tensor
) -> tuple[float, bool]:
    """Return how far the model's output moves with the layer's, and if always in proportion."""
    saved, latest, own, whole = [weight.clone() for weight in weights], [], [], []
    directions = [torch.randn_like(weight) for weight in weights]
    hook = layer.register_forward_hook(lambda _, __, output: latest.append(copy.deepcopy(output)))
    try:
        for step in (0, 100, 200):
            for weight, value, direction in zip(weights, saved, directions, strict=True):
                weight.copy_(value + step * direction)
            whole.append(model(features).double().flatten())
            own.append(latest[-1])
    finally:
        hook.remove()
        for weight, value in zip(weights, saved, strict=True):
            weight.copy_(value)
    near, far = whole[1] - whole[0], whole[2] - whole[1]
    if not torch.is_tensor(own[0]) or not 0 < _size(near) / 2 < _size(far) < 2 * _size(near):
        return 0.0, False
    moved = (own[2] - own[1]).double().flatten()
    flipped = len(moved) == len(far) and float(moved @ far) < -0.9 * len(far) * _size(
        moved
    ) * _size(far)
    gain = float(far.abs().max() / moved.abs().max()) * (-1 if flipped else 1)
    return gain, _size(far - near) < 1e-3 * _size(far)


def _varies(targets: torch.Tensor) -> torch.Tensor:
    """Mark the entries that differ between examples; all of them, if none does."""
    varies = (targets != targets[0]).any(dim=0)
    return varies if varies.any() else ~varies


def _last_layer(model: torch.nn.Module, features: torch.Tensor) -> torch.nn.Module | None:
    """Return the last module with parameters of its own to finish a forward pass."""
    finished: list[torch.nn.Module] = []
    hooks = [
        module.register_forward_hook(lambda module, *_: finished.append(module))
        for module in model.modules()
        if list(module.parameters(recurse=False)) and not isinstance(module, torch.jit.ScriptModule)
    ]
    try:
        model(features)
    finally:
        for hook in hooks:
            hook.remove()
    return finished[-1] if finished else None


def _size(tensor: torch.Tensor) -> float:
    return float(tensor.double().square().mean().sqrt())
