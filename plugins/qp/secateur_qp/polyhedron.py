"""What the forward and backward passes hand to each other."""

from typing import NamedTuple

import numpy as np

from secateur.arrays import Floats, Mask


class Limits(NamedTuple):
    row_lower: Floats
    row_upper: Floats
    lower: Floats
    upper: Floats

    def stacked(self) -> tuple[Floats, Floats]:
        """Return the lower limits of the rows and then the columns, and the upper ones."""
        return np.r_[self.row_lower, self.lower], np.r_[self.row_upper, self.upper]


class Projection(NamedTuple):
    """The projected point, its multipliers, and the face that it lies on.

    `delicate` says that only a `DelicateFace` resolves that face.
    """

    x: Floats
    y: Floats
    tight: Mask
    free: Mask
    delicate: bool = False
