"""Trained predictors as constraints of a Pyomo model: OMLT's formulations, with tight big Ms."""

try:
    import omlt  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "secateur_omlt needs OMLT: install Secateur with its extra 'omlt'", name="omlt"
    ) from error

from .embedding import embed

__all__ = ["embed"]
