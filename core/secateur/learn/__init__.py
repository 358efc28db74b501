"""Training PyTorch predictors for the quality of the decisions that they drive."""

import importlib
from typing import Any

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "secateur.learn needs PyTorch: pip install torch", name="torch"
    ) from error

from .evaluation import regret
from .oracle import SolveError
from .surrogates import SPOPlus
from .training import History, fit

__all__ = ["History", "SPOPlus", "SolveError", "fit", "regret"]

#: Names whose modules import libraries that the rest of training does not need.
_ON_DEMAND = {
    "ClusterNet": "graphs",
    "CoverageLayer": "coverage",
    "SoftKMeans": "graphs",
    "detect_communities": "graphs",
    "locate_facilities": "graphs",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_ON_DEMAND[name]}", __name__), name)
