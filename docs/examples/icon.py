"""The knapsack benchmark on the ICON challenge's electricity prices (Mandi et al., 2024).

A day is an instance, and its 48 half hours are the items.
"""

from pathlib import Path

import numpy as np

import secateur as sc

Examples = tuple[np.ndarray, np.ndarray]


def knapsack(data: Path, capacity: float) -> tuple[sc.LinearProblem, Examples, Examples]:
    """Return the problem, then the features and values of the training and of the test days.

    `data` is the data folder. Features are days x 48 x 8, standardised on the training days.
    """
    with np.load(data / "energy" / "icon_knapsack.npz") as file:
        seen = file["X_1gtrain"][:, 1:]  # The first column numbers the days.
        train, test = (
            (
                ((file[f"X_1g{part}"][:, 1:] - seen.mean(0)) / seen.std(0)).reshape(-1, 48, 8),
                file[f"y_{part}"].reshape(-1, 48),
            )
            for part in ("train", "test")
        )
        weights = file["weights"]
    problem = sc.LinearProblem(1, [weights], row_upper=capacity, upper=1, integer=True, sense="max")
    return problem, train, test
