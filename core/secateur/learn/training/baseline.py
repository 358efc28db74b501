"""The forecast to beat: a model trained on its error alone, and regularised with care."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch.nn.functional import mse_loss

from ...arrays import whole_number
from ..engine.family import Family
from ..engine.tensors import to_array
from ..loss import Loss
from ..methods.surrogates import TwoStage
from .data import Data, in_columns_of
from .loop import fit, modes_kept
from .ridge import ridge
from .stacking import as_one_problem

#: The weight decays to try, until two in a row bring no gain.
_DECAYS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0)
#: Without `epochs`, a trial may take about this many steps, and stops after a fifth without gain.
_STEPS = 1500


def fit_two_stage(
    model: torch.nn.Module,
    loss: Any,
    features: Any,
    targets: Any,
    epochs: int | None = None,
    batch_size: int = 32,
    lr: float = 1e-2,
    seed: int = 0,
    *,
    validation: float | tuple[Any, ...] = 0.2,
    rescale: bool = True,
) -> float:
    """Train `model` in place on its prediction error, regularised as the training data suggest.

    Under the squared error, a model whose only trained part is a last `Linear` layer becomes
    cross-validated ridge regression, at once. For any other, the weight decay and the number of
    epochs are those with the lowest validation error, and its weights are averaged.

    Args:
        loss: A `TwoStage`, or a loss of torch.
        epochs: The most that may be chosen. None allows about 1,500 steps, and 20 epochs or more.
        validation: The share of examples, from the end, that judges the settings before all are
            trained on; or `(features, targets)` that only judge.
        model, features, targets, batch_size, lr, seed, rescale: As for `fit`.

    Returns:
        The strength chosen: ridge's penalty per row of standardised features, or the weight decay.
    """
    if isinstance(loss, type) or (hasattr(loss, "oracle") and not isinstance(loss, TwoStage)):
        raise ValueError(f"loss must be TwoStage(problem) or a loss of torch, not {loss!r}")
    like = next((weight for weight in model.parameters() if weight.requires_grad), None)
    if like is None:
        raise ValueError("model has no parameters to train")
    oracle = loss.oracle if isinstance(loss, Loss) else None
    if oracle and isinstance(oracle.problem, Family):
        model, features, targets, validation, rows = as_one_problem(
            model, features, targets, validation
        )
        loss, oracle, batch_size = loss.criterion or torch.nn.MSELoss(), None, batch_size * rows
    data = Data.checked(oracle, like, features, targets)
    assert data.targets is not None
    if oracle:
        oracle.parameter.check_batch(data.targets.numpy())
    if epochs == 0:
        return 0.0
    if isinstance(validation, tuple | list):
        held_out = Data.checked(oracle, like, *map(in_columns_of, (features, targets), validation))
        validation = held_out.features, held_out.targets
    criterion = (loss.criterion if oracle else loss) or torch.nn.MSELoss()

    with torch.random.fork_rng(devices=[]), torch.no_grad(), modes_kept(model):
        torch.default_generator.manual_seed(whole_number("seed", seed))
        model.eval()(data.features[:2])  # Lazy layers get their shapes.
        squared = isinstance(criterion, torch.nn.MSELoss) or criterion is mse_loss
        if squared and (strength := _fit_ridge(model, data.features, data.targets)) is not None:
            return strength

    def error(predicted: torch.Tensor, true: torch.Tensor) -> torch.Tensor:
        """Hide that it is a loss of ours, which `fit` would validate by solving."""
        return loss(predicted, true)

    def train(decay: float, epochs: int, **more: Any) -> list[float]:
        model.load_state_dict(start)
        more |= {"weight_decay": decay, "average": True, "rescale": rescale, "progress": False}
        arguments = data.features, data.targets, epochs, batch_size, lr, seed
        return fit(model, error, *arguments, keep_best=False, **more).validation

    if epochs is None:
        epochs = max(20, _STEPS // math.ceil(len(data) / whole_number("batch_size", batch_size, 1)))
    start = copy.deepcopy(model.state_dict())
    trials: list[tuple[float, float, int]] = []
    for decay in (decay for decay in _DECAYS if decay * lr < 1):
        errors = np.fmin(
            train(decay, epochs, validation=validation, patience=epochs // 5 + 2), np.inf
        )
        trials.append((errors.min(), decay, int(errors.argmin()) + 1))
        if min(trials) not in trials[-2:]:
            break
    _, decay, epochs = min(trials)
    train(decay, epochs)
    return decay


def _fit_ridge(
    model: torch.nn.Module, features: torch.Tensor, targets: torch.Tensor
) -> float | None:
    """If the model's output is that of its only trained layer, a linear one, fit that."""
    trained = {id(weight) for weight in model.parameters() if weight.requires_grad}
    layers = [
        part
        for part in model.modules()
        if isinstance(part, torch.nn.Linear)
        and not any(part.children())
        and {id(weight) for weight in part.parameters()} == trained
    ]
    if not layers:
        return None
    layer, calls = layers[0], []

    def probe(_: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> torch.Tensor:
        """Swap in noise of both signs and all sizes, which only a reshaping leaves as it is."""
        noise = torch.randn_like(output) * 10 ** (8 * torch.rand_like(output) - 4)
        calls.append((inputs, noise.clone()))
        return noise

    with layer.register_forward_hook(probe), torch.compiler.set_stance("force_eager"):
        try:
            output = model(features)
        except ValueError:  # A later layer refuses the noise.
            return None
    if len(calls) != 1 or len(calls[0][0]) != 1 or output.shape != targets.shape:
        return None
    (inputs,), noise = calls[0]
    if len(inputs) != len(features) or not torch.equal(output.flatten(), noise.flatten()):
        return None
    wanted = to_array("targets", targets).reshape(noise.shape)
    found = ridge(to_array("features", inputs), wanted, intercept=layer.bias is not None)
    layer.weight.copy_(torch.from_numpy(found.weight))
    if layer.bias is not None:
        layer.bias.copy_(torch.from_numpy(found.bias))
    return found.strength
