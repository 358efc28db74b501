"""A clock that repeats: what LP solves have cost, estimated from sizes and iterations.

The unit is about a microsecond. Only the ratio of pruned to full solves matters, and roughly.
"""

#: What a job costs by itself, and for each unit of an LP's size.
RUN = 30, 0.015
ITERATION = 1.5, 0.0013
RESTART = 10, 0.03
LOADING = 40, 0.05
PROOF = 15, 0.002
ELIMINATION = 300, 0.03


def size_of(lines: int, entries: int) -> int:
    """Return the size of an LP with this many rows and columns together, and entries."""
    return 4 * lines + entries


class Meter:
    """The running total."""

    def __init__(self) -> None:
        self.spent = 0.0

    def charge(self, job: tuple[float, float], size: int, times: int = 1) -> None:
        self.spent += times * (job[0] + job[1] * size)
