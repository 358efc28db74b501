"""Secateur for Pyomo models. Importing this registers `SolverFactory("secateur")`."""

from .dropin import SecateurSolver
from .writing import write_back

__all__ = ["SecateurSolver", "write_back"]
