"""What `DecisionRegressor` tried, what it chose, and why."""

from dataclasses import dataclass
from typing import NamedTuple

from ..comparison import as_table


class Trial(NamedTuple):
    """A candidate's cross-validated figures, over the mean magnitude of the true optima.

    Attributes:
        regret: Its mean regret.
        gain: How much lower that is than the baseline's.
        error: The standard error of that gain, from the difference on each example.
    """

    regret: float
    gain: float
    error: float


@dataclass(frozen=True)
class Report:
    """Printing it gives a table.

    Attributes:
        trials: Each candidate by name. The first is the baseline.
        choice, reason: The name of the one that was kept, and why.
        left_out: What was not tried or failed, and why.
    """

    trials: dict[str, Trial]
    choice: str
    reason: str
    left_out: dict[str, str]

    def __str__(self) -> str:
        rows: list[tuple[str, ...]] = [
            ("candidate", "cross-validated regret", "gain", "standard error")
        ]
        rows += [(name, *(f"{x:.4f}" for x in trial)) for name, trial in self.trials.items()]
        lines = [as_table(rows)] if self.trials else []
        lines += [f"Left out {name}: {why}." for name, why in self.left_out.items()]
        return "\n".join([*lines, f"Chose {self.choice}: {self.reason}."])
