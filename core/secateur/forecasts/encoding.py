"""From the numbers that a table's columns hold to standardised inputs, without gaps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Indices
from .columns import OTHER, Column

_YEAR = 365.2425
#: Seasons are learned from dates that span at least so many days. Fewer would only mislead.
_SEASONS = 330


@dataclass(frozen=True)
class Encoding:
    """A category becomes a flag for each; a date its weekday, season, time of day and a trend.

    A gap, or a category that training did not keep, counts as the average. Where training had
    gaps, that there is one is an input too.

    Attributes:
        ranges: Each column's least and greatest value in training. The trend stops at those.
        kept: Of all the inputs that the columns could give, those that varied in training.
        centre, spread: The mean and standard deviation of those.
    """

    columns: Sequence[Column]
    ranges: Floats
    kept: Indices
    centre: Floats
    spread: Floats

    @classmethod
    def fit(cls, columns: Sequence[Column], values: Floats) -> "Encoding":
        """Learn from values whose last axis has an entry for each column."""
        rows = values.reshape(-1, len(columns))
        ranges = np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)]).T
        inputs = _expanded(columns, ranges, rows)
        filled = ~np.isnan(inputs)
        centre = np.where(filled, inputs, 0.0).sum(axis=0) / np.maximum(filled.sum(axis=0), 1)
        spread = np.sqrt(np.square(np.where(filled, inputs - centre, 0.0)).mean(axis=0))
        (kept,) = np.nonzero(spread > 1e-12 * np.abs(centre))
        if not len(kept):  # Only the mean can be learned, but a model needs an input.
            kept, spread = np.array([0]), np.array([np.inf])
        return cls(columns, ranges, kept, centre[kept], spread[kept])

    def __call__(self, values: Floats) -> Floats:
        rows = values.reshape(-1, len(self.columns))
        inputs = _expanded(self.columns, self.ranges, rows)[:, self.kept]
        inputs = (inputs - self.centre) / self.spread
        inputs[np.isnan(inputs)] = 0.0
        return inputs.reshape(*values.shape[:-1], len(self.kept))


def _expanded(columns: Sequence[Column], ranges: Floats, rows: Floats) -> Floats:
    """Return every input: plain numbers, those of each other column, and which cells are gaps."""
    parts = [rows[:, [column.kind == "number" for column in columns]]]
    for column, (low, high), values in zip(columns, ranges, rows.T[:, :, None], strict=True):
        if column.kind == "number":
            continue
        if column.kind == "category":
            inputs = values == np.arange(len(column.categories))
            unknown = np.isnan(values) | (values == OTHER)
        else:
            inputs, unknown = _calendar(values, low, high), np.isnan(values)
        parts.append(np.where(unknown, np.nan, inputs))
    return np.hstack([*parts, np.isnan(rows)])


def _calendar(days: Floats, first: float, last: float) -> Floats:
    turns = 2 * np.pi * np.arange(1, 3)
    season = days / _YEAR * turns * (last - first >= _SEASONS)
    angles = np.hstack([season, (days % 1).round(8) * turns])
    waves = np.hstack([np.sin(angles), np.cos(angles)]).round(12)  # The sine of pi is then zero.
    return np.hstack([days.clip(first, last), np.floor(days) % 7 == np.arange(7), waves])
