"""Ridge regression in closed form, with its strength chosen by cross-validation."""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Mask

#: Penalties for each row of data, on standardised features.
_STRENGTHS = np.logspace(-7, 3, 41)
_FOLDS = 5


class Ridge(NamedTuple):
    """A fit in the features' own units: `features @ weight.T + bias`."""

    weight: Floats
    bias: Floats
    strength: float


def ridge(features: Floats, targets: Floats, intercept: bool = True) -> Ridge:
    """Fit targets of (examples, ..., outputs) to features of (examples, ..., features).

    The strength is the one that best predicts whole examples that were left out: each in turn, or
    where an example has several rows, a fifth of them at a time.
    """
    x, y = features.reshape(-1, features.shape[-1]), targets.reshape(-1, targets.shape[-1])
    x_mean, y_mean = x.mean(axis=0) * intercept, y.mean(axis=0) * intercept
    x, y = x - x_mean, y - y_mean
    scale = np.sqrt(np.square(x).mean(axis=0))
    scale[scale <= 1e-12 * np.abs(x_mean)] = np.inf  # A constant column gets no weight.
    x /= scale
    penalties, examples = _STRENGTHS * len(x), len(features)
    eigenvalues, directions = _spectrum(x)
    rotated = x @ directions
    moments = rotated.T @ y
    if len(x) == examples or examples == 1:
        errors = _errors_leaving_one_out(rotated, y, eigenvalues, moments, penalties, intercept)
    else:
        folds = (np.arange(examples) * min(_FOLDS, examples) // examples).repeat(len(x) // examples)
        parts = (folds == fold for fold in np.unique(folds))
        errors = np.sum(
            [_errors_leaving_out(p, rotated, y, penalties, intercept) for p in parts], 0
        )
    best = int(np.argmin(errors))
    weight = (directions @ (moments / (eigenvalues + penalties[best])[:, None])).T / scale
    return Ridge(weight, y_mean - weight @ x_mean, float(_STRENGTHS[best]))


def _spectrum(x: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues of x'x and its eigenvectors, by the cheaper way for x's shape."""
    if len(x) >= x.shape[1]:
        eigenvalues, directions = np.linalg.eigh(x.T @ x)
        return np.maximum(eigenvalues, 0.0), directions
    _, singular, rows = np.linalg.svd(x, full_matrices=False)
    return singular**2, rows.T


def _errors_leaving_one_out(
    x: Floats, y: Floats, eigenvalues: Floats, moments: Floats, penalties: Floats, intercept: bool
) -> Floats:
    """Return the squared error under each penalty. The columns of x are orthogonal."""
    errors, squares = [], np.square(x)
    for penalty in penalties:
        shrink = 1 / (eigenvalues + penalty)
        free = np.maximum(1 - intercept / len(x) - squares @ shrink, 1e-12)
        residuals = y - x @ (shrink[:, None] * moments)
        errors.append(np.einsum("ij,ij->i", residuals, residuals) @ free**-2.0)
    return np.array(errors)


def _errors_leaving_out(
    out: Mask, x: Floats, y: Floats, penalties: Floats, intercept: bool
) -> Floats:
    """Return the squared error on some rows under each penalty, of a fit to the others."""
    x, y = x - x[~out].mean(axis=0) * intercept, y - y[~out].mean(axis=0) * intercept
    eigenvalues, directions = _spectrum(kept := x[~out])
    moments, held, truth = directions.T @ (kept.T @ y[~out]), x[out] @ directions, y[out]
    return np.array(
        [np.square(truth - held @ (moments / (eigenvalues + p)[:, None])).sum() for p in penalties]
    )
