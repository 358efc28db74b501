"""Letting one learning rate suit targets of any scale, while the model keeps its units."""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from ..engine.unit import FAR_OFF
from ..layer import Decisions

#: A model may be a trained one if its outputs follow the targets' changes with this correlation.
FOLLOWS = 0.05


def spread(targets: torch.Tensor) -> float:
    """Return the unit of the targets: the standard deviation of those that vary."""
    varying = _exact(targets[:, _varies(targets)])
    return float(varying.std(correction=0)) or _size(varying) or 1.0


@torch.no_grad()
def suit_output_layer(
    model: torch.nn.Module,
    features: torch.Tensor,
    targets: torch.Tensor,
    move: bool,
    decides_better: Callable[[torch.Tensor, torch.Tensor], bool],
) -> tuple[list[torch.nn.Parameter], float]:
    """Return the parameters that set the scale of the output, and a factor for their rate.

    There are none if the output does not grow with them, as after a sigmoid. With `move`, outputs
    that are far off the scale of the targets are first brought to it, and those of the wrong sign
    to their level. Training for decisions can leave outputs at any scale and level, so either move
    is taken back if `decides_better(outputs before, outputs after)`.
    """
    # Compiled code hides its layers from hooks. Before 2.6, torch cannot be told to bypass it.
    with getattr(torch.compiler, "set_stance", nullcontext)("force_eager"):
        layers = _output_layers(model, features)
        if not layers or model(features).numel() != targets.numel():
            return [], 1.0
        weights = _weights(layers)
        given = [weight.clone() for weight in weights]
        try:
            return _suit(model, layers, features, targets, move, decides_better)
        except Exception:  # The model ran as given, so it refuses only the weights that we tried.
            for weight, value in zip(weights, given, strict=True):
                weight.copy_(value)
            return [], 1.0


def _suit(
    model: torch.nn.Module,
    layers: list[torch.nn.Module],
    features: torch.Tensor,
    targets: torch.Tensor,
    move: bool,
    decides_better: Callable[[torch.Tensor, torch.Tensor], bool],
) -> tuple[list[torch.nn.Parameter], float]:
    unit, varies = spread(targets), _varies(targets)
    gain, linear = _gain(model, layers, features)
    if len(layers) > 1 and not linear:  # A gate multiplies, so the last one alone sets the scale.
        layers = layers[-1:]
        gain, linear = _gain(model, layers, features)
    if not gain or not (linear or unit > gain):  # A softplus is linear only on a large scale.
        return [], 1.0
    weights = _weights(layers)

    def outputs() -> torch.Tensor:
        return model(features).reshape(targets.shape)

    start, earlier = outputs().clone(), []
    first = start[:, varies]
    size, wanted = _size(first), _size(targets[:, varies])
    far_off = not wanted / FAR_OFF <= size <= wanted * FAR_OFF
    if move and far_off:
        earlier.append([weight.clone() for weight in weights])
        for weight in weights:
            weight.mul_(0.5 * unit / (size or 1.0))
    if move and (far_off or _starts_dead(first, targets[:, varies])):
        earlier.append([weight.clone() for weight in weights])
        for layer in layers:
            bias: Any = getattr(layer, "bias", None)
            if not any(bias is weight for weight in weights):
                continue
            before = outputs()
            residual = (targets - before)[:, varies] / gain
            if len(layers) > 1:  # Each head has its own gain, and feeds only some outputs.
                bias.add_(unit)
                gains = (outputs() - before).mean(dim=0) / unit
                bias.sub_(unit)
                if not (fed := gains != 0).any():
                    continue
                residual = (targets - before)[:, fed] / gains[fed]
            bias.add_(residual.mean(0) if bias.shape == residual.shape[1:] else residual.mean())
    distance = abs(float((targets - outputs())[:, varies].mean()))
    if earlier and _correlation(start - start.mean(dim=0), targets - targets.mean(dim=0)) > FOLLOWS:
        while earlier and decides_better(start, outputs()):
            for weight, value in zip(weights, earlier.pop(), strict=True):
                weight.copy_(value)
    return weights, max(unit, distance) / abs(gain)


def _starts_dead(outputs: torch.Tensor, targets: torch.Tensor) -> bool:
    """Whether outputs have the wrong sign throughout, where many layers give no gradient.

    A trained model may rule some items out in that way. So unless it is all of them, the outputs
    must also say next to nothing about the targets.
    """
    if (outputs * targets.mean() < 0).float().mean() > 0.99:
        return True
    ruled_out = bool((outputs * targets < 0).all(dim=0).any())
    return ruled_out and not _correlation(outputs, targets) > 0.3


def _correlation(a: torch.Tensor, b: torch.Tensor) -> float:
    return float(torch.stack((_exact(a), _exact(b))).flatten(1).corrcoef()[0, 1])


def _gain(
    model: torch.nn.Module, layers: list[torch.nn.Module], features: torch.Tensor
) -> tuple[float, bool]:
    """Return how far the model's output moves with the layers', and if always in proportion."""
    weights = _weights(layers)
    saved, own, whole = [weight.clone() for weight in weights], [], []
    directions = [torch.randn_like(weight) for weight in weights]
    latest: dict[torch.nn.Module, Any] = {}
    hooks = [
        layer.register_forward_hook(
            lambda layer, _, output: latest.update({layer: copy.deepcopy(output)})
        )
        for layer in layers
    ]
    try:
        for step in (0, 100, 200):
            for weight, value, direction in zip(weights, saved, directions, strict=True):
                weight.copy_(value + step * direction)
            whole.append(_exact(model(features)).flatten())
            if not all(map(torch.is_tensor, latest.values())):
                return 0.0, False
            own.append(torch.cat([_exact(output).flatten() for output in latest.values()]))
    finally:
        for hook in hooks:
            hook.remove()
        for weight, value in zip(weights, saved, strict=True):
            weight.copy_(value)
    near, far = whole[1] - whole[0], whole[2] - whole[1]
    if not 0 < _size(near) / 2 < _size(far) < 2 * _size(near):
        return 0.0, False
    moved = own[2] - own[1]
    flipped = len(moved) == len(far) and float(moved @ far) < -0.9 * len(far) * _size(
        moved
    ) * _size(far)
    gain = float(far.abs().max() / moved.abs().max()) * (-1 if flipped else 1)
    return gain, torch.equal(far, moved) or _size(far - near) < 1e-3 * _size(far)


def _varies(targets: torch.Tensor) -> torch.Tensor:
    """Mark the entries that differ between examples; all of them, if none does."""
    varies = (targets != targets[0]).any(dim=0)
    return varies if varies.any() else ~varies


def _output_layers(model: torch.nn.Module, features: torch.Tensor) -> list[torch.nn.Module]:
    """Return the modules with parameters whose output reaches the model's through no other one.

    They are in the order in which they finish. The last of all to finish is always among them.
    There are none if the output is a layer's decision, whose scale the constraints set.
    """
    finished: list[tuple[torch.nn.Module, Any]] = []
    hooks = [
        module.register_forward_hook(
            lambda module, _, output: finished.append((module, getattr(output, "grad_fn", None)))
        )
        for module in model.modules()
        if _parameters(module) and not isinstance(module, torch.jit.ScriptModule)
    ]
    try:
        with torch.enable_grad():
            pending: list[Any] = [getattr(model(features), "grad_fn", None)]
    finally:
        for hook in hooks:
            hook.remove()
    if not finished:
        return []
    made_by, seen = {node: module for module, node in finished}, {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            if getattr(node, "_forward_cls", None) is Decisions:
                return []
            if node not in made_by:
                pending.extend(earlier for earlier, _ in node.next_functions)
    last = finished[-1][0]
    heads = [made_by[node] for _, node in finished if node is not None and node in seen]
    return [*(head for head in dict.fromkeys(heads) if head is not last), last]


def _parameters(layer: torch.nn.Module) -> list[torch.nn.Parameter]:
    return list(layer.parameters(recurse=torch.nn.utils.parametrize.is_parametrized(layer)))


def _weights(layers: list[torch.nn.Module]) -> list[torch.nn.Parameter]:
    return [*dict.fromkeys(w for layer in layers for w in _parameters(layer) if w.requires_grad)]


def _size(tensor: torch.Tensor) -> float:
    return float(_exact(tensor).square().mean().sqrt())


def _exact(tensor: torch.Tensor) -> torch.Tensor:
    """Return it in float64, on the CPU since some devices lack that type."""
    return tensor.cpu().double()
