"""Examples that arrive in batches from a DataLoader."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from ..engine.oracle import Oracle
from .data import Data


class Loader:
    """A DataLoader's batches, each checked as it comes. `known` is shared by all of them."""

    def __init__(
        self,
        oracle: Oracle | None,
        like: torch.Tensor,
        batches: DataLoader[Any],
        known: Mapping[str, Any] | None,
    ) -> None:
        self._oracle, self._like, self._batches, self._known = oracle, like, batches, known or {}

    def __iter__(self) -> Iterator[Data]:
        for batch in self._batches:
            if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
                raise ValueError(
                    "a DataLoader must give (features, targets), or those and a dict of "
                    "known parameters"
                )
            features, targets, own = batch[0], batch[1], batch[2] if len(batch) == 3 else {}
            if not isinstance(own, Mapping):
                raise ValueError("the third part of a batch must be a dict of known parameters")
            data = Data.checked(self._oracle, self._like, features, targets, {**self._known, **own})
            if unshared := data.varying.keys() - own.keys():
                raise ValueError(f"{unshared.pop()} varies, so the DataLoader must give it")
            yield data

    @property
    def size(self) -> int | None:
        """The number of examples, if the data set tells."""
        examples = self._batches.dataset
        return len(examples) if isinstance(examples, Sized) else None

    def gathered(self, enough: float = np.inf) -> Data:
        """Return the first batches as one, until they hold `enough` examples or change shape."""
        parts: list[Data] = []
        count = 0
        for part in self:
            if parts and part.features.shape[1:] != parts[0].features.shape[1:]:
                if enough < np.inf:
                    break
                raise ValueError("the features of all validation batches must have one shape")
            parts.append(part)
            if (count := count + len(part)) >= enough:
                break
        if not parts:
            raise ValueError("the DataLoader gave no examples")
        return Data(
            torch.cat([part.features for part in parts]),
            torch.cat([part.targets for part in parts if part.targets is not None]),
            None,
            {n: np.concatenate([part.varying[n] for part in parts]) for n in parts[0].varying},
            parts[0].shared,
        )
