"""What the readers share: building the problem, and refusing what it cannot hold."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

import numpy as np

import secateur as sc
from secateur.arrays import HUGE, Floats

SHOWN = 3


def assemble(
    Q: Any, names: Sequence[str], row_names: Sequence[str], **linear: Any
) -> sc.LinearProblem | sc.QuadraticProblem:
    """Return a linear problem, or a quadratic one if `Q` has entries."""
    linear |= {"names": _distinct(names, "x"), "row_names": _distinct(row_names, "r")}
    for field in ("row_lower", "row_upper", "lower", "upper"):
        limit = np.asarray(linear[field], dtype=float)
        linear[field] = np.where(np.abs(limit) >= HUGE, np.copysign(inf, limit), limit)
    if Q is None or not Q.count_nonzero():
        return sc.LinearProblem(**linear)
    return sc.QuadraticProblem(Q, **linear)


def sides(signs: Any, right: Any) -> dict[str, Floats]:
    """Turn a "<", ">" or "=" and a right-hand side for each row into its two sides."""
    signs, right = np.asarray(signs, dtype=str), np.asarray(right, dtype=float)
    return {
        "row_lower": np.where(signs == "<", -inf, right),
        "row_upper": np.where(signs == ">", inf, right),
    }


def bounds(lower: Any, upper: Any, binary: Any) -> dict[str, Floats]:
    """Keep the bounds of binary variables between 0 and 1."""
    return {
        "lower": np.where(binary, np.maximum(lower, 0.0), lower),
        "upper": np.where(binary, np.minimum(upper, 1.0), upper),
    }


def refuse(library: str, found: Mapping[str, Sequence[Any]]) -> None:
    """Raise ValueError if the model has any of these kinds of things, which are listed by name."""
    kinds = []
    for kind, names in found.items():
        if len(names):
            more = f" and {len(names) - SHOWN} more" if len(names) > SHOWN else ""
            kinds.append(f"{kind} ({', '.join(map(str, names[:SHOWN]))}{more})")
    if kinds:
        raise ValueError(
            f"this {library} model has {' and '.join(kinds)}, but Secateur takes only linear rows, "
            "continuous and integer variables, and one linear or convex quadratic objective"
        )


def _distinct(names: Sequence[str], prefix: str) -> Sequence[str] | None:
    """Fill gaps, and append its position to a name that was used before. None if all are gaps."""
    if not any(names):
        return None
    if all(names) and len(set(names)) == len(names):
        return names
    taken, seen, distinct = set(names), {""}, []
    for position, given in enumerate(names):
        name = given
        if given in seen:
            name = f"{given}#{position}" if given else f"{prefix}{position}"
            while name in taken:
                name += "#"
        seen.add(given)
        taken.add(name)
        distinct.append(name)
    return distinct
