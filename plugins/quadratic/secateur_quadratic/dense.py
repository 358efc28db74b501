"""DAQP: an active-set method for dense problems, which starts where it last ended."""

from typing import Any

import daqp
import numpy as np

from secateur.arrays import Array, Floats

from .conditions import FREE, LOWER

#: What a call from Python costs, in the multiplications by which `effort` is counted.
CALL = 30_000
_SETTINGS = {"primal_tol": 1e-10, "eps_prox": -1e-4, "eta_prox": 1e-11, "fval_bound": 1e300}
_ACTIVE, _AT_LOWER = 1, 2


class ActiveSet:
    """One warm model. It proves nothing.

    Attributes:
        iterations, effort: What the last solve took.
    """

    def __init__(self, Q: Any, A: Any, places: Array | None = None) -> None:
        self.Q, self.A = (M if type(M) is np.ndarray else M.toarray() for M in (Q, A))
        self._model: Any = None
        self._places, self._limited = places, False
        self._step = self.Q.size + self.A.size
        self.iterations = self.effort = 0
        self.budget = np.inf  # The effort after which a solve gives up.

    def solve(self, numbers: Floats, seconds: float) -> Floats | None:
        """Return a point, or None if DAQP ends without an optimum."""
        n, model, self.effort = len(self.Q), self._model, CALL
        if model is None:
            model = self._set_up(numbers)
        elif model.update(None, numbers[0, :n], None, numbers[2], numbers[1]) < 0:
            model = None
        self._model = None  # A model that has failed stays confused.
        if model is None or seconds <= 0:
            return None
        if seconds < np.inf or self._limited:
            self._limited = seconds < np.inf
            model.settings = {"time_limit": seconds if self._limited else 0.0}
        x, _, flag, info = model.solve()
        self.iterations = info["iterations"]
        self.effort += (self.iterations + 2) * self._step
        if flag <= 0:
            return None
        self._model = model
        point = np.empty((2, numbers.shape[1]))
        point[0, :n] = x
        np.negative(info["lam"], point[1])
        return point

    def _set_up(self, numbers: Floats) -> Any:
        n, model, places = len(self.Q), daqp.Model(), self._places
        limit = min(1000 + 10 * numbers.shape[1], 200 + self.budget / max(self._step, 1))
        model.settings = _SETTINGS | {"iter_limit": int(limit)}
        sense = np.zeros(numbers.shape[1], np.intc)
        if places is not None:
            tight = (places != FREE) & np.isfinite(np.where(places == LOWER, *numbers[1:]))
            sense[tight] = _ACTIVE + _AT_LOWER * (places[tight] == LOWER)
        self._places = None
        self.effort += 5 * CALL + n * self._step // 2
        flag, _ = model.setup(self.Q, numbers[0, :n], self.A, numbers[2], numbers[1], sense)
        if flag < 0 and places is not None:  # They may depend on each other.
            return self._set_up(numbers)
        return model if flag >= 0 else None
