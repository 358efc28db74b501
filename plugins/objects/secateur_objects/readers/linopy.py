"""Reads a `linopy.Model`, such as the one that PyPSA builds."""

from itertools import compress, product
from typing import Any

import numpy as np
from scipy import sparse

import secateur as sc
from secateur.arrays import Floats

from ..assembly import assemble, bounds, refuse, sides


def read(model: Any) -> sc.Problem:
    variables, rows = dict(model.variables.items()), dict(model.constraints.items())
    found = {
        "SOS constraints": list(model.variables.sos),
        "indicator constraints": [name for name, block in rows.items() if block.is_indicator],
        "semi-continuous variables": list(model.semi_continuous),
    }
    refuse("linopy", found)
    # linopy's cache of row labels goes stale when a solve drops the rows with an infinite side.
    model.constraints.label_index.invalidate()
    try:
        return _assembled(model, variables, rows)
    finally:
        model.constraints.label_index.invalidate()


def _assembled(model: Any, variables: dict[str, Any], rows: dict[str, Any]) -> sc.Problem:
    arrays = model.matrices
    names, row_names = _names(variables, arrays.vlabels), _names(rows, arrays.clabels)

    # `matrices` are in the units that the model asks solvers to work in. Ours are the user's own.
    units, weight = arrays.var_scaling, model.objective.scaling
    row_units, stretch = _scaling(rows, arrays.clabels), sparse.diags_array(units)
    return assemble(
        None if arrays.Q is None else stretch @ arrays.Q @ stretch / weight,
        names,
        row_names,
        cost=arrays.c * units / weight,
        A=None if arrays.A is None else sparse.diags_array(1 / row_units) @ arrays.A @ stretch,
        **sides(arrays.sense, arrays.b / row_units),
        **bounds(arrays.lb / units, arrays.ub / units, arrays.vtypes == "B"),
        integer=arrays.vtypes != "C",
        sense=model.objective.sense,
    )


def _names(blocks: dict[str, Any], wanted: Any) -> list[str]:
    """Name the members with these labels by their block and coordinates, as in `p[3,coal]`."""
    names: dict[int, str] = {}
    for name, block in blocks.items():
        labels = block.labels
        axes = [list(map(_text, labels.get_index(dimension))) for dimension in labels.dims]
        present = labels.values.ravel() != -1
        keys = compress(product(*axes), present.tolist())
        texts = (f"{name}[{','.join(key)}]" if key else name for key in keys)
        names.update(zip(labels.values.ravel()[present].tolist(), texts, strict=True))
    return list(map(names.__getitem__, wanted.tolist()))


def _text(coordinate: Any) -> str:
    return ",".join(map(str, coordinate)) if isinstance(coordinate, tuple) else str(coordinate)


def _scaling(blocks: dict[str, Any], wanted: Any) -> Floats:
    scaling = np.ones(wanted.max(initial=-1) + 1)
    for block in blocks.values():
        labels = block.labels
        factors = block.scaling.broadcast_like(labels).transpose(*labels.dims).values
        present = (labels.values >= 0) & (labels.values < len(scaling))
        scaling[labels.values[present]] = factors[present]
    return scaling[wanted]
