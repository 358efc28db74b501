"""A pool of feasible decisions, for the losses that compare against many."""

import hashlib

import numpy as np
import torch

from ...arrays import Floats, Mask
from ..engine.minibatch import Minibatch


class Pool(torch.nn.Module):
    """The newest `size` or so distinct decisions, each as its objective's slope and constant.

    A decision is offered only to examples with the known parameters that it was found under, since
    under others it may be infeasible.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.pool_size = size
        self._load(np.empty((0, 0)))

    def _load(self, rows: Floats) -> None:
        # A row is the context's digest in two halves, the constant, and the slope.
        self._rows, self._count = rows, len(rows)
        self._seen = set(map(np.ndarray.tobytes, rows))

    def add(self, minibatch: Minibatch, x: Floats) -> None:
        """Take in one decision for each example."""
        constants = minibatch.objectives(
            x, minibatch.exactly_at(np.zeros_like(minibatch.predicted))
        )
        slopes = minibatch.slopes(x).reshape(len(x), -1)
        rows = np.column_stack((_digests(minibatch), constants.round(9), slopes.round(9))) + 0.0
        new = {
            key: row
            for key, row in zip(map(np.ndarray.tobytes, rows), rows, strict=True)
            if key not in self._seen
        }
        if not new:
            return
        count = self._count + len(new)
        if count > len(self._rows):
            room = np.empty((2 * count, rows.shape[1]))
            if self._count:
                room[: self._count] = self._rows[: self._count]
            self._rows = room
        self._rows[self._count : count] = list(new.values())
        self._seen.update(new)
        self._count = count

    def trim(self) -> None:
        """Drop the oldest decisions, once there are many too many."""
        if self._count > 1.25 * self.pool_size:
            self._load(self._rows[self._count - self.pool_size : self._count].copy())

    def offer(self, minibatch: Minibatch) -> tuple[Floats, Floats, Mask]:
        """Return all slopes and constants, and for each example which of them it may use."""
        rows, digests = self._rows[: self._count], _digests(minibatch)
        usable = (digests[:, :1] == rows[:, 0]) & (digests[:, 1:] == rows[:, 1])
        return rows[:, 3:], rows[:, 2], usable

    def get_extra_state(self) -> torch.Tensor:
        return torch.tensor(self._rows[: self._count])

    def set_extra_state(self, state: torch.Tensor) -> None:
        self._load(state.numpy(force=True).copy())


def _digests(minibatch: Minibatch) -> Floats:
    contexts = minibatch.contexts
    digest = {
        context: hashlib.blake2b(context, digest_size=8).digest() for context in set(contexts)
    }
    halves = np.frombuffer(b"".join(map(digest.__getitem__, contexts)), dtype=np.uint32)
    return halves.reshape(-1, 2).astype(np.float64)
