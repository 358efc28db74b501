"""An example's basis. It stays a HiGHS object, which is quick, until it has to travel."""

from typing import Any, NamedTuple

import highspy
import numpy as np

import secateur as sc
from secateur.arrays import Array

from .model import basis_with

_STATUSES = np.array([highspy.HighsBasisStatus(code) for code in range(5)], dtype=object)


class Start(NamedTuple):
    """A `HighsBasis`, as the scratch of a memory."""

    basis: Any

    def to_arrays(self) -> dict[str, Array]:
        statuses = self.basis.col_status + self.basis.row_status
        return {"start": np.fromiter(map(int, statuses), np.uint8, len(statuses))}


def remembered(memory: sc.Memory, shape: tuple[int, int]) -> Any:
    """Return the memory's basis for a matrix of this shape, or None."""
    if memory.scratch is not None:
        return memory.scratch.basis
    codes, (rows, columns) = memory.arrays.get("start"), shape
    if codes is None or codes.shape != (rows + columns,) or codes.dtype != np.uint8:
        return None
    statuses = _STATUSES.take(codes, mode="clip").tolist()
    basics = np.count_nonzero(codes == int(highspy.HighsBasisStatus.kBasic))
    return basis_with(statuses[:columns], statuses[columns:], basics == rows)
