"""Solve one optimization problem many times, faster, and train predictors through it."""

from .contracts.change import Change
from .contracts.memory import Memory
from .contracts.offer import Offer, Outlook, Settings
from .contracts.solution import Batch, NoSolutionError, Solution, Status
from .dispatch.registry import PluginError, Plugins, require
from .hookspecs import hookimpl
from .loading import load
from .problems.affine import AffineMap
from .problems.base import Problem
from .problems.influence import Influence
from .problems.linear import LinearProblem
from .problems.objective import LinearObjective
from .problems.parameters import Instances, Parameter
from .problems.path import ShortestPath
from .problems.quadratic import QuadraticProblem
from .problems.selection import Coverage, FacilityLocation, Submodular
from .problems.tour import Tour
from .pruning.pruner import Pruner
from .solving.solver import Solver

__all__ = [
    "AffineMap",
    "Batch",
    "Change",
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
    "QuadraticProblem",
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
