"""Features as scikit-learn's users pass them: arrays, sparse matrices and DataFrames."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ....arrays import Array, Floats
from ....forecasts import dates
from ....forecasts.columns import Column, key
from ....problems.matrices import is_sparse
from ...engine.tensors import to_array


def names_of(features: Any) -> list[str]:
    """Return a DataFrame's column labels as text; for anything else, none."""
    names = list(map(str, getattr(features, "columns", ())))
    if len(set(names)) < len(names):
        raise ValueError(f"two columns of features are named {max(names, key=names.count)!r}")
    return names


def are_positions(names: Sequence[str]) -> bool:
    """Whether these only count the columns, as those of a DataFrame made from an array do."""
    return all(name == str(at) for at, name in enumerate(names))


def matched(features: Any, wanted: Sequence[str]) -> Any:
    """Return a DataFrame's columns of these names. If either side has no names, go by position."""
    found = dict(zip(names_of(features), getattr(features, "columns", ()), strict=True))
    if set(found) != set(wanted) and (are_positions(wanted) or are_positions(list(found))):
        return features
    if missing := [name for name in wanted if name not in found]:
        raise ValueError(f"features lacks the column {missing[0]!r}")
    return features[[found[name] for name in wanted]]


def read(features: Any, columns: Sequence[Column] | None = None) -> tuple[list[Column], Floats]:
    """Return the columns, found from the features unless given, and the numbers that they hold."""
    cells: Any
    if hasattr(features, "columns"):  # A DataFrame of pandas or Polars.
        series = [features[name] for name in features.columns]
        names = names_of(features)
        cells, shape = [one.to_numpy() for one in series], features.shape
        cells = [own / np.timedelta64(1, "s") if own.dtype.kind == "m" else own for own in cells]
        declared = [str(one.dtype).lower().startswith(("categor", "enum")) for one in series]
    else:
        array = _as_array(features)
        names, shape = [str(at) for at in range(array.shape[-1])], array.shape
        cells, declared = array.reshape(-1, len(names)).T, [False] * len(names)
    if not shape[0] or not names:
        raise ValueError(f"features has the shape {shape}, and so holds nothing")
    if columns is None:
        columns = [
            Column(name) if _is_numeric(own) and not flag else Column.infer(name, own, flag)
            for name, own, flag in zip(names, cells, declared, strict=True)
        ]
    elif len(columns) != len(names):
        raise ValueError(f"features has {len(names)} columns, and training had {len(columns)}")
    numbers = np.stack([_numbers(*pair) for pair in zip(columns, cells, strict=True)], axis=-1)
    return list(columns), numbers.reshape(shape)


def _as_array(features: Any) -> Array:
    if torch.is_tensor(features):
        features = to_array("features", features)
    array = np.asarray(features.toarray() if is_sparse(features) else features)
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind == "c":
        raise ValueError(
            "features must be real, of shape (examples, features) or (examples, entries, "
            f"features), not {array.shape}"
        )
    return array


def _is_numeric(cells: Array) -> bool:
    return cells.dtype.kind in "biuf"


def _numbers(column: Column, cells: Array) -> Floats:
    if column.kind == "number" and _is_numeric(cells) and not np.isinf(cells).any():
        return cells.astype(np.float64)
    if column.kind == "date":
        column = replace(column, order=dates.order_shown(map(key, cells)) or column.order)
    numbers = np.empty(len(cells))
    for row, cell in enumerate(cells if cells.dtype.kind == "M" else cells.tolist()):
        try:
            numbers[row] = column.read(cell)
        except ValueError as error:
            advice = "; give the column the type that it should have" * isinstance(cell, str)
            raise ValueError(
                f"features, row {row}, column {column.name!r}: {error}{advice}"
            ) from None
    return numbers
