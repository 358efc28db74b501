"""Targets that lean on similar examples, and so follow the noise of one example less."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ...arrays import Floats, whole_number
from ...problems.base import Problem
from ..engine.minibatch import Minibatch
from ..engine.oracle import Oracle
from .data import Data

#: About how many numbers of mixed targets and their optima are held at a time.
_NUMBERS = 2**22


def knn_targets(
    problem: Problem,
    features: Any,
    true: Any,
    target: str = "cost",
    backend: Any = None,
    *,
    k: int = 10,
    weight: float = 0.5,
    known: Mapping[str, Any] | None = None,
    solver_arguments: Mapping[str, Any] | None = None,
) -> tuple[Floats, Floats]:
    """Return the kNN targets of Schutte, Postek and Yorke-Smith, and `optima=` to go with them.

    Each example's true values are mixed with those of each of its neighbours, and each mixture is
    solved under the example's own known parameters. The results are the means of the mixtures and
    of their optima, which is fractional.

    Args:
        features: The distance between examples is Euclidean in these, so standardise them.
        k: How many of the nearest other examples to take.
        weight: The share of an example's own values in each mixture.
        problem, true, target, backend, known, solver_arguments: As for `regret`.
    """
    from scipy.spatial import KDTree

    oracle = Oracle(problem, target, backend, **(solver_arguments or {}))
    oracle.check_target()
    data = Data.checked(
        oracle, torch.empty(0, dtype=torch.float64, device="cpu"), features, true, known
    )
    if not whole_number("k", k, 1) < len(data):
        raise ValueError(f"k must be below the number of examples, {len(data)}, not {k}")
    if not 0 <= weight <= 1:
        raise ValueError(f"weight must be a share from 0 to 1, not {weight!r}")
    points = data.features.reshape(len(data), -1).numpy()
    nearest = KDTree(points).query(points, k + 1)[1]
    # Among examples with equal features, an example itself may come anywhere, or not at all.
    is_self = nearest == np.arange(len(data))[:, None]
    others = np.take_along_axis(nearest, is_self.argsort(axis=1, kind="stable")[:, :k], axis=1)
    values = Minibatch(oracle, data.targets).predicted
    targets, optima = [], []
    for rows in torch.arange(len(data)).split(
        _NUMBERS // (k * (values[0].size + problem.size)) + 1
    ):
        own = values[rows.numpy()]
        mixed = weight * own[:, None] + (1 - weight) * values[others[rows.numpy()]]
        minibatch = Minibatch(oracle, own, known=data.take(rows).known)
        targets.append(mixed.mean(axis=1))
        optima.append(minibatch.decide_each(mixed, "the neighbours' values").x.mean(axis=1))
    return np.concatenate(targets), np.concatenate(optima)
