"""Loading the kernels of LP pruning, at a moment that counts against no time limit or timing."""

from math import inf

import numpy as np

import secateur as sc

from .full import FullSolver
from .instances import infeasibilities, keep_signs
from .optimality import severities
from .pruning import LpPruning


def compiled_before() -> bool:
    """Whether the kernels are on disk, so that loading them is quick."""
    return bool(severities.is_cached())


def postpone() -> int:
    """Put off compiling, and return how often that has ever been done with this cache folder."""
    return int(severities.postpone())


def load_kernels() -> None:
    """Run every kernel once."""
    problem = sc.LinearProblem([-1, -1], [[1, 2], [3, 1]], row_upper=3)
    full = FullSolver(problem, sc.Settings())
    pruning, memory = LpPruning(full, lopsided=False, transient=False), sc.Memory(4)
    pruning.extract(full.solve(problem.instance({}), None, inf), memory)
    memory.keep(np.arange(4))
    for cost in ([-1, 0], [0, -1], [-1, 0]):
        values = problem.instance({"cost": cost})
        solution = pruning.solve(values, memory, inf)
        pruning.certify(values, solution, memory, inf)
        evidence = solution.evidence
        pruning.extract(solution, memory)
    pruning.screen(
        problem.instances({"cost": [[-1, 0]]}), memory, np.empty((1, 2)), lambda row: None
    )
    keep_signs(memory.scratch.box, 0)
    memory.scratch.primal_ray()
    memory.scratch.duals(evidence.cost)()
    rows, columns, _, y, _, faulty = memory.scratch.whole
    infeasibilities(memory.scratch.whole, evidence.limits, evidence.x)
    severities(rows, columns, evidence.limits, evidence.cost, evidence.x, y, faulty[:0])
