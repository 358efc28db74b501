"""Choosing the simplex variant that follows a change of costs."""

DUAL, PRIMAL, COLD = range(3)
#: What an iteration of each variant costs, relative to a primal one. Cold ones start out sparse.
WEIGHT = (1.3, 1.0, 0.8)


class Strategy:
    """Picks warm primal, warm dual or cold dual simplex, by the iterations that each has taken.

    Primal usually wins. Dual wins with many boxed variables, and cold on unrelated costs.

    Args:
        cold_iterations: A guess at how many iterations a cold solve takes.
        timed: Whether to judge by the clock, and not by `WEIGHT`.

    Attributes:
        choice: The variant to use next.
        patience: The iterations after which primal simplex must give way. It flips one bound in
            each, where dual simplex flips thousands.
    """

    def __init__(self, cold_iterations: int, timed: bool = False) -> None:
        cold = cold_iterations + 10.0
        self._expected = [0.7 * cold, 0.0, WEIGHT[COLD] * cold]
        self._tried = [False, False, False]
        self._spent, self._timed, self._iteration = 0.0, timed, 0.0
        self.choice = PRIMAL
        self._set_patience()

    def _set_patience(self) -> None:
        slower = int(max(self._expected[DUAL], self._expected[COLD]))
        self.patience = 1 << slower.bit_length()  # A power of two seldom has to be passed on.

    def record(self, iterations: int, seconds: float) -> None:
        """Note what the present choice took, and choose again."""
        expected, choice = self._expected, self.choice
        effort = iterations * WEIGHT[choice]
        if self._timed:  # In iterations of the first run; but the machine may have stalled.
            self._iteration = self._iteration or seconds / effort
            effort = min(max(seconds / self._iteration, effort / 3), 3 * effort)
        expected[choice] += (0.2 if self._tried[choice] else 1) * (effort - expected[choice])
        self._tried[choice] = True
        if choice != PRIMAL:
            self._set_patience()
        self.choice = expected.index(min(expected))
        self._spent += effort
        rival = DUAL if self.choice == PRIMAL else PRIMAL
        if self._spent > 100 * expected[rival] + 100:  # The stream may have changed.
            self.choice, self._tried[rival], self._spent = rival, False, 0.0
