"""Earlier solutions of a MIP, kept in a memory as starting points for later instances.

These are for a backend that runs its own search. `secateur.toolkit.mip.Search` does it all.
"""

import numpy as np

from .arrays import Floats
from .contracts.memory import Memory
from .problems.linear import LinearData, LinearProblem
from .toolkit.mip.pool import PER_EXAMPLE, Pool, best_of
from .toolkit.mip.region import Region


def remember(memory: Memory, x: Floats, most: int = PER_EXAMPLE) -> None:
    """Keep `x` among the memory's newer solutions, and drop the oldest beyond `most`."""
    Pool(memory, most).add(np.asarray(x))


def best(problem: LinearProblem, data: LinearData, *memories: Memory) -> Floats | None:
    """Return the memories' best solution that is feasible for this instance, if there is one."""
    return best_of(Region(problem, data), problem.sign * data.cost, *map(Pool, memories))
