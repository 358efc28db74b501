"""A problem type and a backend that core knows nothing about: pick the cheapest item."""

import numpy as np

import secateur as sc


class Cheapest(sc.Problem):
    def __init__(self, items):
        super().__init__(items, [sc.Parameter("cost", np.ones(items))])

    def objective(self, x, values):
        return float(values["cost"] @ x)

    def needing(self, *items):
        """Return costs under which each of these items in turn is the answer."""
        return 1.0 - np.eye(self.size)[list(items)]


def pick(cost, items, work):
    if not len(items):
        return sc.Solution("infeasible", work=work)
    best = items[cost[items].argmin()]
    return sc.Solution("optimal", cost[best], np.eye(1, len(cost), best)[0], work)


class Scanner:
    """The one required hook."""

    @sc.hookimpl
    def secateur_solve(self, values):
        return pick(values["cost"], np.arange(len(values["cost"])), len(values["cost"]))


class PruningScanner(Scanner):
    """All the pruning hooks. A restricted solve costs `overhead` more than the items it reads."""

    def __init__(self, overhead=0):
        self.overhead = overhead

    @sc.hookimpl
    def secateur_solve_restricted(self, values, memory):
        return pick(values["cost"], memory.kept, len(memory.kept) + self.overhead)

    @sc.hookimpl
    def secateur_extract(self, solution):
        return solution.x.nonzero()[0]

    @sc.hookimpl
    def secateur_certify(self, values, solution):
        best = values["cost"].argmin()
        return solution if solution.objective == values["cost"][best] else [best]
