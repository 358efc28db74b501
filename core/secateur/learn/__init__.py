"""Training PyTorch predictors for the quality of the decisions that they drive."""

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
