"""What a pruner reports about itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

_TOTALS = ("solves", "full_solves", "repairs", "unverified", "work", "seconds")


@dataclass
class Stats:
    """Totals since the pruner was made, through any saving and loading.

    Attributes:
        solves: Instances solved.
        full_solves: Those solved on the whole problem: to learn, as a last resort, or because
            pruning did not pay.
        repairs: Those whose first restricted answer was not the final one.
        unverified: Those returned without a check (`certify=False`).
        kept: Elements kept now, out of `universe`. `elements` says what they are.
        work: Work done, in `work_unit`.
        seconds: Time spent solving.
        pruning: False while the pruner has stepped aside to full solves.
    """

    solves: int = 0
    full_solves: int = 0
    repairs: int = 0
    unverified: int = 0
    kept: int = 0
    universe: int = 0
    elements: str = "elements"
    work: int = 0
    work_unit: str = "steps"
    seconds: float = 0.0
    pruning: bool = True

    def totals(self) -> dict[str, float]:
        """Return the figures that add up."""
        return {name: np.asarray(getattr(self, name)).item() for name in _TOTALS}

    def add(self, totals: Mapping[str, Any]) -> None:
        """Add another pruner's `totals`."""
        for name in _TOTALS:
            own = getattr(self, name)
            if not 0 <= totals[name] < 2**63:
                raise ValueError(f"{name} cannot be {totals[name]}")
            setattr(self, name, own + type(own)(totals[name]))

    def __str__(self) -> str:
        unverified = f", {self.unverified:,} unverified" if self.unverified else ""
        return (
            f"{self.solves:,} solved in {self.seconds:.3g} s ({self.full_solves:,} in full, "
            f"{self.repairs:,} repaired{unverified}); "
            f"keeps {self.kept:,} of {self.universe:,} {self.elements}; "
            f"{self.work:,} {self.work_unit}" + ("" if self.pruning else "; now solving in full")
        )
