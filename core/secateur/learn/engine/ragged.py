"""Between a padded batch and the forms in which callers hold examples of different lengths."""

from typing import Any

import numpy as np
import torch

from ...arrays import Indices
from .family import WHICH, Family
from .tensors import float_tensor, to_array


class Ragged:
    """The examples of one call on a family.

    Each array may be a list with an entry for each example; a padded one with a row for each; or
    all their numbers end to end.

    Args:
        first: One of the call's arrays.
        known: The call's known parameters.

    Attributes:
        known: Those, with the place of each example's problem.
    """

    def __init__(self, family: Family, first: Any, known: Any) -> None:
        self._family, self._form = family, _form(first)
        count = None if self._form == "flat" else len(first)
        self.places = family.places(known.get(WHICH), count)
        self.known = {**known, WHICH: self.places}

    def targets(self, name: str, value: Any) -> Any:
        """Pad values of the target with zeros, and keep their gradient. None passes."""
        entries = self._family.entries
        return padded(name, value, entries[self.places], int(entries.max()))

    def decisions(self, value: Any) -> Any:
        """Do so to decisions."""
        return padded("decisions", value, self._family.sizes[self.places], self._family.size)

    def as_given(self, x: torch.Tensor) -> Any:
        """Return padded decisions in the form of the call's first array."""
        sizes = self._family.sizes[self.places]
        if self._form == "padded":
            return x
        flat = x[torch.from_numpy(_real(sizes, x.shape[1])).to(x.device)]
        return flat if self._form == "flat" else list(flat.split(sizes.tolist()))


def padded(name: str, value: Any, lengths: Indices, width: int) -> Any:
    """Return a tensor with a row of this width for each example, or raise ValueError."""
    if value is None:
        return None
    real, form = _real(lengths, width), _form(value)
    if form != "flat" and len(value) != len(lengths):
        raise ValueError(f"there are {len(lengths)} examples, but {name} has {len(value)}")
    if form == "list":
        value = end_to_end(name, value, lengths)
    value = float_tensor(name, value)
    if form == "padded":
        if value.ndim != 2 or not lengths.max() <= value.shape[1] <= width:
            raise ValueError(
                f"{name} must be padded to between {lengths.max()} and {width} entries an example, "
                f"not have shape {tuple(value.shape)}"
            )
        if value.shape[1] < width:
            value = torch.nn.functional.pad(value, (0, width - value.shape[1]))
        return torch.where(torch.from_numpy(real).to(value.device), value, 0.0)
    if value.numel() != lengths.sum():
        raise ValueError(f"{name} has {value.numel()} numbers, but its problems {lengths.sum()}")
    mask = torch.from_numpy(real).to(value.device)
    return value.new_zeros(real.shape).masked_scatter(mask, value.reshape(-1))


def end_to_end(name: str, values: Any, lengths: Indices) -> torch.Tensor:
    """Join a list of arrays, each of which must have so many numbers."""
    tracked = any(map(torch.is_tensor, values))
    parts = [float_tensor(name, one) if tracked else to_array(name, one) for one in values]
    for index, (part, length) in enumerate(zip(parts, lengths.tolist(), strict=True)):
        if part.shape != (length,):
            if part.shape not in ((length, 1), (1, length)):
                raise ValueError(
                    f"{name}[{index}] has shape {tuple(part.shape)}, but its problem needs "
                    f"{length} numbers"
                )
            parts[index] = part.reshape(-1)
    return torch.cat(parts) if tracked else torch.from_numpy(np.concatenate(parts))  # type: ignore[arg-type]


def _form(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "list" if not value or hasattr(value[0], "__len__") else "flat"
    if getattr(value, "dtype", None) == np.dtype(object):
        return "list"
    shape = np.shape(value)
    return "flat" if len(shape) < 2 or shape[1:] == (1,) else "padded"


def _real(lengths: Indices, width: int) -> Any:
    return np.arange(width) < lengths[:, None]
