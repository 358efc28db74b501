"""Letting one learning rate suit targets of any scale, while the model keeps its units."""

import torch

#: A model whose outputs are this many times too large or small for the targets is taken as new.
FAR_OFF = 8.0


def spread(targets: torch.Tensor) -> float:
    """Return the unit of the targets: their standard deviation, if they have one."""
    return float(targets.double().std(correction=0)) or _size(targets) or 1.0


@torch.no_grad()
def suit_output_layer(
    model: torch.nn.Module, features: torch.Tensor, targets: torch.Tensor, move: bool
) -> tuple[list[torch.nn.Parameter], float]:
    """Return the parameters that set the scale of the output, and a factor for their rate.

    With `move`, outputs that are far off the scale of the targets are first brought to it.
    There are none if the output is not proportional to them, as after a sigmoid.
    """
    layer = _last_layer(model, features)
    weights = [w for w in layer.parameters(recurse=False) if w.requires_grad] if layer else []
    unit, outputs = spread(targets), model(features)
    saved = [weight.clone() for weight in weights]
    for weight in weights:
        weight.mul_(128.0)
    grown = model(features)
    for weight, value in zip(weights, saved, strict=True):
        weight.copy_(value)
    proportional = torch.allclose(grown, 128 * outputs, rtol=1e-3, atol=1e-3 * _size(grown))
    roughly = unit > 1 and 16 * _size(outputs) < _size(grown) < 256 * _size(outputs)  # Softplus.
    if not weights or not (proportional or roughly) or outputs.numel() != targets.numel():
        return [], 1.0
    if move and not _size(targets) / FAR_OFF <= _size(outputs) <= _size(targets) * FAR_OFF:
        for weight in weights:
            weight.mul_(0.5 * unit / (_size(outputs) or 1.0))
        bias = getattr(layer, "bias", None)
        if isinstance(bias, torch.nn.Parameter) and bias.requires_grad:
            residual = targets - model(features).reshape(targets.shape)
            by_output = bias.shape == residual.shape[-1:]
            bias.add_(residual.reshape(-1, len(bias)).mean(0) if by_output else residual.mean())
    return weights, max(unit, abs(float(targets.mean() - model(features).mean())))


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
