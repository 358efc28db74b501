"""The user's options that are stated in the units of the objective."""

from collections.abc import Mapping
from math import inf, isinf
from numbers import Real
from typing import Any

#: Values of the objective, each with the setting that switches it off when minimising.
VALUES = {"objective_bound": inf, "objective_target": -inf}
#: Differences between two values, likewise.
DIFFERENCES = {"mip_abs_gap": 0.0}


def in_model_units(options: Mapping[str, Any], unit: float, offset: float) -> dict[str, float]:
    """Return those of the user's options that speak of the objective, as a model must get them.

    The user's objective is `unit` times the model's, plus `offset`. So `unit` is negative for a
    maximisation, and zero if the model has another objective, which switches these options off.
    """
    translated = {}
    for name, off in (VALUES | DIFFERENCES).items():
        if name not in options:
            continue
        given = options[name]
        if not isinstance(given, Real):
            raise ValueError(f"the option {name!r} must be a number, not {given!r}")
        value = float(given)
        if name in DIFFERENCES:
            translated[name] = value / abs(unit) if unit else off
        else:
            translated[name] = (value - offset) / unit if unit and not isinf(value) else off
    return translated
