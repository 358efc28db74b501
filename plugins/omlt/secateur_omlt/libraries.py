"""Recognising other libraries' objects without importing those libraries."""

import sys
from typing import Any


def is_a(predictor: Any, module: str, *classes: str) -> bool:
    """Whether the predictor is of one of a module's classes."""
    found = sys.modules.get(module)
    return found is not None and any(isinstance(predictor, getattr(found, c)) for c in classes)


def check_fitted(estimator: Any) -> None:
    """Raise ValueError for a scikit-learn estimator that has not been trained."""
    if not hasattr(estimator, "n_features_in_"):
        raise ValueError(f"this {type(estimator).__name__} is not fitted yet")
