"""Between the caller's tensors and the solvers' float64 arrays."""

from typing import Any

import numpy as np
import torch

from ...arrays import Array, Floats, as_floats
from ...problems.matrices import is_sparse

_NUMPY_TYPES = {torch.float32: np.float32}


def to_array(name: str, value: Any) -> Floats:
    """Convert a tensor on any device, or anything array-like."""
    if isinstance(value, torch.Tensor):
        if value.dtype in (torch.bfloat16, torch.float16):
            value = value.float()
        value = value.numpy(force=True)
    return as_floats(name, value)


def as_bytes(value: Any) -> bytes:
    """Return the bytes of a checked parameter's value, which may be a sparse matrix."""
    if is_sparse(value):
        return b"".join(part.tobytes() for part in (value.indptr, value.indices, value.data))
    return b"".join(map(as_bytes, value)) if value.dtype == object else value.tobytes()


def like(array: Array, tensor: torch.Tensor) -> torch.Tensor:
    """Convert to the dtype and device of `tensor`. The result shares no memory with `array`."""
    copy = np.array(array, dtype=_NUMPY_TYPES.get(tensor.dtype, np.float64), order="C")
    return torch.from_numpy(copy).to(tensor.dtype).to(tensor.device)  # Some lack float64.


def float_tensor(name: str, value: Any) -> torch.Tensor:
    """Return a floating-point tensor unchanged, and convert anything else to one."""
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value
    return torch.tensor(to_array(name, value))
