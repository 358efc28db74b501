"""A ready-made training loop."""

from typing import Any

import torch

from .tensors import float_tensor


class History(list[float]):
    """The mean training loss of each epoch."""


def fit(
    model: torch.nn.Module,
    loss: torch.nn.Module,
    features: Any,
    targets: Any,
    *,
    epochs: int = 20,
    batch_size: int = 32,
    lr: float = 1e-2,
    seed: int = 0,
) -> History:
    """Train `model` in place with Adam, so that `loss(model(features), targets)` falls.

    Args:
        model: Maps a batch of features to a batch of predictions.
        loss: Any loss of `secateur.learn`, or of torch.
        features, targets: Arrays or tensors with one row per example.
        epochs, batch_size, lr: Passes over the data, examples per step, and Adam's rate.
        seed: Fixes the order of examples, and dropout. The caller's random state is left alone.
    """
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if not weights:
        raise ValueError("model has no parameters to train")
    if epochs < 0 or batch_size < 1:
        raise ValueError(
            f"epochs={epochs} must be 0 or more, and batch_size={batch_size} 1 or more"
        )
    features = float_tensor("features", features).detach().to(weights[0])
    targets = float_tensor("targets", targets).detach().to(weights[0])
    if len(features) != len(targets) or not len(features):
        raise ValueError(f"features has {len(features)} rows and targets has {len(targets)}")
    for name, tensor in (("features", features), ("targets", targets)):
        if not tensor.isfinite().all():
            place = (~tensor.isfinite()).nonzero()[0].tolist()
            raise ValueError(f"{name}{place} is {tensor[tuple(place)].item()}, not a finite number")

    optimizer = torch.optim.Adam(weights, lr=lr, fused=True)
    history, was_training = History(), model.training
    model.train()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        for _ in range(epochs):
            total = 0.0
            for rows in torch.randperm(len(features)).split(batch_size):
                value = loss(model(features[rows]), targets[rows]).mean()
                optimizer.zero_grad()
                value.backward()
                optimizer.step()
                total += value.item() * len(rows)
            history.append(total / len(features))
    model.train(was_training)
    return history
