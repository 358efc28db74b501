"""A clock that repeats: what LP solves have cost, estimated from sizes and iterations.

The unit is about a microsecond. Only the ratio of pruned to full solves matters, and roughly.
"""

#: What a job costs by itself, and for each unit of the whole LP's size. Fitted on Netlib.
RUN = 20, 0.015
ITERATION = 8, 0.0013
RESTART = 10, 0.03
PROOF = 15, 0.002
ELIMINATION = 300, 0.03
#: The same for the size of the small LP, whose iterations skip HiGHS's safeguards.
SMALL_RUN = 40, 0.02
SMALL_ITERATION = 2, 0.0006


def size_of(lines: int, entries: int) -> int:
    """Return the size of an LP with this many rows and columns together, and entries."""
    return 4 * lines + entries


class Meter:
    """The running total."""

    def __init__(self) -> None:
        self.spent = 0.0

    def charge(self, job: tuple[float, float], size: int, times: int = 1) -> None:
        self.spent += times * (job[0] + job[1] * size)
