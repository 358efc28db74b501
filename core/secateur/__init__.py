"""Solve one optimization problem many times, faster, and train predictors through it."""

from .hookspecs import Offer, Outlook, Settings, hookimpl
from .loading import load
from .plugins import PluginError, Plugins, require
from .problems.affine import AffineMap
from .problems.base import Problem
from .problems.influence import Influence
from .problems.linear import LinearProblem
from .problems.objective import LinearObjective
from .problems.parameters import Instances, Parameter
from .problems.path import ShortestPath
from .problems.selection import Coverage, FacilityLocation, Submodular
from .problems.tour import Tour
from .pruning.memory import Memory
from .pruning.pruner import Pruner
from .solution import Batch, NoSolutionError, Solution, Status
from .solver import Solver

__all__ = [
    "AffineMap",
    "Batch",
    "Coverage",
    "FacilityLocation",
    "Influence",
    "Instances",
    "LinearObjective",
    "LinearProblem",
    "Memory",
    "NoSolutionError",
    "Offer",
    "Outlook",
    "Parameter",
    "PluginError",
    "Plugins",
    "Problem",
    "Pruner",
    "Settings",
    "ShortestPath",
    "Solution",
    "Solver",
    "Status",
    "Submodular",
    "Tour",
    "hookimpl",
    "load",
    "require",
]
