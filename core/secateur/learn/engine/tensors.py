"""Between the caller's tensors and the solvers' float64 arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ...arrays import Array, Floats, as_floats
from ...problems.base import Problem
from ...problems.matrices import is_sparse
from ...problems.parameters import Parameter

_NUMPY_TYPES = {torch.float32: np.float32}


def to_array(name: str, value: Any) -> Floats:
    """Convert a tensor on any device, or anything array-like."""
    if isinstance(value, torch.Tensor):
        if value.dtype in (torch.bfloat16, torch.float16):
            value = value.float()
        value = value.numpy(force=True)
    return as_floats(name, value)


def by_label(parameter: Parameter, value: Any) -> Any:
    """Put a dict, Series or DataFrame in the parameter's order, as `Solver` does. Pass the rest."""
    return parameter.check_batch(value) if _is_labelled(value) else value


def decisions_by_label(problem: Problem, decisions: Any) -> Any:
    """`by_label` for decisions, in which a variable that is left out is zero."""
    if not _is_labelled(decisions):
        return decisions
    return by_label(Parameter("decisions", np.zeros(problem.size), labels=problem.names), decisions)


def _is_labelled(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], Mapping)
    return hasattr(value, "keys")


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
