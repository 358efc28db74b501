"""Training PyTorch predictors for the quality of the decisions that they drive."""

import importlib
from typing import Any

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "secateur.learn needs PyTorch: install Secateur with its extra 'learn'", name="torch"
    ) from error

from .engine.minibatch import SolveError
from .layer import DecisionLoss
from .methods.blackbox import (
    AdaptiveImplicitMLELayer,
    BlackboxLayer,
    ImplicitMLELayer,
    NegativeIdentityLayer,
)
from .methods.cave import CaVE
from .methods.frank_wolfe import FrankWolfeFenchelYoung, FrankWolfeLayer
from .methods.perturbed import FenchelYoung, PerturbedLayer
from .methods.ranking import MAP, NCE, ListwiseRanking, PairwiseRanking, PointwiseRanking
from .methods.recourse import RecourseLoss
from .methods.smoothed import MIPLayer, QPLayer
from .methods.surrogates import PerturbationGradient, SPOPlus, TwoStage
from .training.baseline import fit_two_stage
from .training.comparison import Comparison, compare
from .training.evaluation import regret, true_objective
from .training.loop import History, fit
from .training.neighbours import knn_targets

__all__ = [
    "MAP",
    "NCE",
    "AdaptiveImplicitMLELayer",
    "BlackboxLayer",
    "CaVE",
    "Comparison",
    "DecisionLoss",
    "FenchelYoung",
    "FrankWolfeFenchelYoung",
    "FrankWolfeLayer",
    "History",
    "ImplicitMLELayer",
    "ListwiseRanking",
    "MIPLayer",
    "NegativeIdentityLayer",
    "PairwiseRanking",
    "PerturbationGradient",
    "PerturbedLayer",
    "PointwiseRanking",
    "QPLayer",
    "RecourseLoss",
    "SPOPlus",
    "SolveError",
    "TwoStage",
    "compare",
    "fit",
    "fit_two_stage",
    "knn_targets",
    "regret",
    "true_objective",
]

#: Names whose modules import libraries that the rest of training does not need.
_ON_DEMAND = {
    "ClusterNet": "graphs",
    "CoverageLayer": "coverage",
    "DecisionRegressor": "training.estimator.regressor",
    "SATNet": "satnet",
    "SoftKMeans": "graphs",
    "detect_communities": "graphs",
    "locate_facilities": "graphs",
}


def __dir__() -> list[str]:
    return [*globals(), *_ON_DEMAND]


def __getattr__(name: str) -> Any:
    if name == "graphs":
        return importlib.import_module(".graphs", __name__)
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_ON_DEMAND[name]}", __name__), name)
