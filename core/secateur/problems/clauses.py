"""Weighted clauses over Boolean variables, some of which are given."""

import numpy as np

from ..arrays import Floats, whole_number
from .base import Problem
from .parameters import Parameter, Values

#: The couplings are dense, and a sweep's time grows with the square of this.
MAX_VARIABLES = 4000


class SoftClauses(Problem):
    """MAXSAT as SATNet states it: minimise `s @ couplings @ s` over signs s, with `s[0] = 1`.

    For a clause matrix S with a row for "true" and one for each variable, the couplings are
    `S @ S.T`. A decision holds each variable's probability of being true.

    Its smoothed solve relaxes each sign to a unit vector, and has no use for `gamma`. The
    parameters are `couplings`; `given`, which is 1 for each variable that is held; the
    `probabilities` of those; and `directions`, a row for each variable. A variable's vector starts
    in the plane of its direction and of "true", which is an axis of its own.

    Args:
        variables: How many there are, hidden ones included.
        sweeps: How often the smoothed solve moves each vector that is not given.
    """

    def __init__(self, variables: int, sweeps: int = 40) -> None:
        size = whole_number("variables", variables, 1)
        if size > MAX_VARIABLES:
            raise ValueError(f"there may be {MAX_VARIABLES:,} variables in all, not {size:,}")
        self.sweeps = whole_number("sweeps", sweeps, 1)
        # With more than sqrt(2 N) axes, N vectors can reach the semidefinite program's optimum.
        axes = 4 * (int(np.sqrt(2 * (size + 1))) // 4 + 1)
        parameters = [
            Parameter("couplings", np.zeros((size + 1, size + 1))),
            Parameter("probabilities", np.full(size, 0.5), low=0, high=1),
            Parameter("given", np.zeros(size), low=0, high=1),
            Parameter("directions", np.random.default_rng(0).standard_normal((size, axes - 1))),
        ]
        super().__init__(size, parameters)

    def objective(self, x: Floats, values: Values) -> float:
        """Return the expectation, if variables are true independently with these probabilities."""
        means, couplings = np.r_[1.0, 2 * x - 1], values["couplings"]
        return float(means @ couplings @ means + couplings.diagonal() @ (1 - means**2))

    def check_target(self, target: str) -> None:
        if self.parameter(target).name in ("given", "directions"):
            raise ValueError(f"{target} cannot be predicted: use couplings or probabilities")

    def __repr__(self) -> str:
        return f"SoftClauses({self.size} variables)"
