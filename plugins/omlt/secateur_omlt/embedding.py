"""`embed`: read a predictor, bound what it computes, and have OMLT state it."""

from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import pyomo.environ as pyo
from omlt import OmltBlock
from pyomo.core.expr.numvalue import NumericValue

from secateur.arrays import Floats, as_floats

from .networks import read_network
from .region import region_of
from .trees import read_ensemble


def embed(predictor: Any, inputs: Any, bounds: Any = None, subject_to: Any = ()) -> Any:
    """Return a block whose `outputs` are a predictor's answer for `inputs`. Add it to the model.

    The block holds the inputs to the bounds that their variables have now, and to `subject_to`.
    The less those allow, the tighter it is.

    Args:
        predictor: A trained ReLU network or tree ensemble, from torch, scikit-learn or LightGBM.
        inputs: For each feature, a variable, linear expression, Param or number. An indexed
            component stands for its members.
        bounds: The lowest and the highest value of each input, as two rows or two numbers. They
            become constraints. They are needed where the model does not bound an input for good.
        subject_to: Constraints that will always hold; one component, or a list. The block keeps a
            copy of each. Those with a mutable Param or a fixed variable tighten nothing.
    """
    reading = read_network(predictor) or read_ensemble(predictor)
    if reading is None:
        raise ValueError(
            f"cannot embed a {type(predictor).__name__}: the predictor must be a torch Sequential, "
            "or a regressor from LightGBM or scikit-learn that is a ReLU network or made of trees"
        )
    inputs = list(inputs.values() if callable(getattr(inputs, "values", None)) else inputs)
    inputs = [float(one) if isinstance(one, Real) else one for one in inputs]
    for i, one in enumerate(inputs):
        if not (isinstance(one, NumericValue) or (isinstance(one, float) and isfinite(one))):
            raise ValueError(f"input {i} is {one!r}, not a Pyomo expression or a finite number")
    if len(inputs) != reading.features:
        raise ValueError(f"the predictor takes {reading.features} inputs, not {len(inputs)}")
    block, held = OmltBlock(concrete=True), _members(subject_to)
    reading.build(block, inputs, region_of(inputs, *_limits(bounds, len(inputs)), held))
    block.subject_to = pyo.Constraint(range(len(held)), rule=lambda _, i: held[i].expr)
    block.link = pyo.Constraint(range(len(inputs)), rule=lambda b, i: b.inputs[i] == inputs[i])
    return block


def _members(constraints: Any) -> list[Any]:
    members: list[Any] = []
    for one in constraints if isinstance(constraints, list | tuple) else [constraints]:
        if getattr(one, "ctype", None) is not pyo.Constraint:
            raise ValueError(f"subject_to takes a model's constraints, not a {type(one).__name__}")
        members += one.values() if one.is_indexed() else [one]
    return members


def _limits(bounds: Any, count: int) -> tuple[Floats, Floats]:
    try:
        sides = (-np.inf, np.inf) if bounds is None else bounds
        lower, upper = (np.broadcast_to(as_floats("bounds", side), count) for side in sides)
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must be (lower, upper), each a number or {count} numbers"
        ) from None
    if not (lower <= upper).all():
        i = (lower <= upper).argmin()
        raise ValueError(f"the bounds of input {i} are empty: {lower[i]} to {upper[i]}")
    return lower, upper
