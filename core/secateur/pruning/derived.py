"""Which pruning hooks serve a backend: its own, or those that core derives from its solves."""

from ..dispatch.backend import Backend
from ..problems.linear import LinearProblem
from . import integer, rows


def pruning_hooks(backend: Backend) -> Backend | None:
    """Return what to call the pruning hooks on, or None if the problem cannot be pruned."""
    needed = ["solve_restricted", "extract", *(["certify"] if backend.settings.certify else [])]
    declined = backend.has("open") and backend.offer.universe is None
    if backend.has(*needed) and not declined:
        return backend
    if not isinstance(backend.problem, LinearProblem):
        return None
    if backend.settings.certify and backend.problem.integer.any():
        return integer.derive(backend)
    return rows.derive(backend)
