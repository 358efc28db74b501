"""Secateur for Pyomo models. Importing this registers `SolverFactory("secateur")`."""

from pyomo.contrib.solver.common.factory import SolverFactory

from .dropin import SecateurSolver
from .newer import NewerSolver
from .writing import write_back

__all__ = ["SecateurSolver", "write_back"]

# This enters the first class in Pyomo's newer factory, and the second in its classic one.
SolverFactory.register("secateur", doc="Secateur: repeated solves, pruned")(
    NewerSolver, SecateurSolver
)
