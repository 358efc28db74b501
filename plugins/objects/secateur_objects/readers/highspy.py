"""Reads a `highspy.Highs`, `HighsModel` or `HighsLp`."""

from itertools import compress
from typing import Any

import highspy
import numpy as np
from scipy import sparse

import secateur as sc

from ..assembly import assemble, refuse

_KINDS = highspy.HighsVarType


def read(model: Any) -> sc.Problem:
    if isinstance(model, highspy.Highs):
        count = model.getNumLinearObjectives()
        refuse("highspy", {"a list of objectives": [f"number {at}" for at in range(count)]})
        model = model.getModel()
    lp, hessian = (
        (model, None) if isinstance(model, highspy.HighsLp) else (model.lp_, model.hessian_)
    )
    size, names = lp.num_col_, _padded(lp.col_names_, lp.num_col_)
    kinds = np.array([int(kind) for kind in lp.integrality_] or [0] * size)
    semi = np.isin(kinds, [int(_KINDS.kSemiContinuous), int(_KINDS.kSemiInteger)])
    shown = (name or f"column {at}" for at, name in enumerate(names))
    refuse("highspy", {"semi-continuous or semi-integer variables": list(compress(shown, semi))})
    by_columns = lp.a_matrix_.format_ == highspy.MatrixFormat.kColwise
    return assemble(
        _whole(hessian, size) if hessian is not None and hessian.dim_ else None,
        names,
        _padded(lp.row_names_, lp.num_row_),
        cost=lp.col_cost_,
        A=_matrix(lp.a_matrix_, (lp.num_row_, size), by_columns),
        row_lower=lp.row_lower_,
        row_upper=lp.row_upper_,
        lower=lp.col_lower_,
        upper=lp.col_upper_,
        integer=kinds != int(_KINDS.kContinuous),
        sense="max" if lp.sense_ == highspy.ObjSense.kMaximize else "min",
        offset=lp.offset_,
    )


def _padded(names: list[str], count: int) -> list[str]:
    return names + [""] * (count - len(names))


def _matrix(stored: Any, shape: tuple[int, int], by_columns: bool) -> Any:
    if not len(values := stored.value_):
        return sparse.csr_array(shape)
    kind = sparse.csc_array if by_columns else sparse.csr_array
    matrix = kind((values, stored.index_, stored.start_), shape=shape)
    matrix.check_format()  # A HighsLp holds whatever its maker put there.
    return matrix


def _whole(hessian: Any, size: int) -> Any:
    Q = _matrix(hessian, (hessian.dim_, hessian.dim_), by_columns=True)
    Q.resize((size, size))
    if hessian.format_ == highspy.HessianFormat.kSquare:
        return (Q + Q.T) / 2
    return Q + Q.T - sparse.diags_array(Q.diagonal())
