"""The examples that `fit` trains or validates on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from ..engine.oracle import Oracle
from ..engine.tensors import by_label, decisions_by_label, float_tensor, to_array


@dataclass(frozen=True)
class Data:
    """Tensors with a row per example. Known parameters are `varying` or `shared` by all."""

    features: torch.Tensor
    targets: torch.Tensor | None
    decisions: torch.Tensor | None
    varying: dict[str, Any]
    shared: dict[str, Any]
    optima: torch.Tensor | None = None

    @classmethod
    def checked(
        cls,
        oracle: Oracle | None,
        like: torch.Tensor,
        features: Any,
        targets: Any,
        known: Mapping[str, Any] | None = None,
        decisions: Any = None,
        optima: Any = None,
    ) -> "Data":
        """Convert the caller's data for a model whose weights are `like`, or raise ValueError."""
        if targets is None and decisions is None:
            raise ValueError("training needs targets, or past decisions")
        if oracle is not None:
            targets = by_label(oracle.parameter, targets)
            decisions = decisions_by_label(oracle.problem, decisions)
            optima = decisions_by_label(oracle.problem, optima)
        elif optima is not None:
            raise ValueError("optima need a loss of secateur.learn")
        if not isinstance(features, torch.Tensor) or features.is_floating_point():
            features = float_tensor("features", features).to(like.dtype)
        tensors = {"features": features.detach().to(like.device)}  # Integer ones may be indices.
        for name, value in (("targets", targets), ("decisions", decisions), ("optima", optima)):
            if value is not None:
                # Our losses work on the CPU, in float64; torch's want what the model returns.
                tensor = float_tensor(name, value).detach()
                tensors[name] = tensor.to("cpu", torch.float64) if oracle else tensor.to(like)
        count = len(features)
        for name, tensor in tensors.items():
            if not tensor.ndim:
                raise ValueError(f"{name} needs a row for each example")
            if len(tensor) != count or not count:
                raise ValueError(f"{name} has {len(tensor)} rows, and features has {count}")
            # A side or a bound may be infinite; the target's own check knows which.
            limits = name == "targets" and oracle is not None and oracle.first_stage is not None
            if (wrong := tensor.isnan() if limits else ~tensor.isfinite()).any():
                place = wrong.nonzero()[0].tolist()
                raise ValueError(f"{name}{place} is {tensor[tuple(place)].item()}, not a number")
        varying, shared = {}, {}
        for name, value in (known or {}).items():
            if oracle is None:
                raise ValueError("known parameters need a loss of secateur.learn")
            parameter = oracle.problem.parameter(name)
            array = parameter.check_batch(
                to_array(name, value) if torch.is_tensor(value) else value
            )
            if array.shape == parameter.shape:
                shared[name] = array
            elif len(array) == count:
                varying[name] = array
            else:
                raise ValueError(f"{name} has {len(array)} rows, and features has {count}")
        targets, decisions, optima = map(tensors.get, ("targets", "decisions", "optima"))
        return cls(tensors["features"], targets, decisions, varying, shared, optima)

    def __len__(self) -> int:
        return len(self.features)

    @property
    def known(self) -> dict[str, Any]:
        """All the known parameters."""
        # Sparse matrices are stacked as objects, and are passed on as lists.
        varying = {n: list(a) if a.dtype == object else a for n, a in self.varying.items()}
        return self.shared | varying

    def take(self, rows: torch.Tensor) -> "Data":
        """Return some of the examples."""
        tensors = self.features, self.targets, self.decisions, self.optima
        features, targets, decisions, optima = (
            None if t is None else t.index_select(0, rows.to(t.device)) for t in tensors
        )
        varying = {name: array[rows.numpy()] for name, array in self.varying.items()}
        assert features is not None
        return Data(features, targets, decisions, varying, self.shared, optima)


def in_columns_of(training: Any, other: Any) -> Any:
    """Give a DataFrame the order of columns that training had, if it has the same ones."""
    if hasattr(training, "columns") and hasattr(other, "columns"):
        wanted, found = list(training.columns), list(other.columns)
        if wanted != found and len(found) == len(set(found)) and set(wanted) == set(found):
            return other[wanted]
    return other
