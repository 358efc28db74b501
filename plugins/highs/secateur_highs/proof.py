"""Judging a restricted answer on the whole LP: it is proved, or these variables are missing."""

from typing import NamedTuple

import numpy as np

import secateur as sc
from secateur.arrays import NO_ELEMENTS, Floats, Indices
from secateur.toolkit.kernels import hot_kernel

from . import rays
from .optimality import TOLERANCE, Products, check
from .sparse import combine
from .unbounded import KnownRays

#: One repair adds at least this many of the worst rows, and of the best columns.
PER_REPAIR = 10

_check = hot_kernel(check)


class Evidence(NamedTuple):
    """A restricted answer in the form that the proof needs. Costs are scaled and minimised."""

    cost: Floats
    x: Floats
    y: Floats
    limits: Floats
    ran: bool
    """False if a known basis was optimal, so that HiGHS was not asked."""


class Proof:
    """The check for each way in which a restricted solve can end.

    Args:
        rows, columns: The whole matrix, both ways.
        default_limits: The problem's own limits. Rays proved under them go to `known_rays`.
    """

    def __init__(
        self, rows: Products, columns: Products, default_limits: Floats, known_rays: KnownRays
    ) -> None:
        self._rows, self._columns = rows, columns
        self._m, self._n = m, n = len(rows.norm), len(columns.norm)
        self._default_limits, self._known_rays = default_limits, known_rays
        self._found = np.empty(n + m, np.int64), np.empty(n + m)

    def faults(
        self, evidence: Evidence, cost: Floats, y: Floats, memory: sc.Memory
    ) -> Indices | None:
        """Return the variables to add; None if the optimality conditions hold."""
        count = _check(
            self._rows, self._columns, evidence.limits, cost, evidence.x, y, *self._found
        )
        if not count:
            return None
        variables, severity = self._found[0][:count], self._found[1][:count]
        if count <= PER_REPAIR:
            return variables.copy()
        infeasible = severity > 0
        return np.concatenate(
            (
                self._best(variables[infeasible], severity[infeasible], memory),
                self._best(variables[~infeasible], -severity[~infeasible], memory),
            )
        )

    def _best(self, variables: Indices, merit: Floats, memory: sc.Memory) -> Indices:
        """Pick the best few new variables. Adding all would keep many that never matter."""
        new = ~memory.mask[variables]
        variables, merit = variables[new], merit[new]
        most = max(PER_REPAIR, min(self._n, self._m) // 2)
        return (
            variables if len(variables) <= most else variables[np.argpartition(-merit, most)[:most]]
        )

    def blocking_rows(self, evidence: Evidence, memory: sc.Memory, growing: bool) -> Indices | None:
        """Return the variables that first stop the restricted LP's ray; None if it is unbounded."""
        ray = memory.scratch.primal_ray()
        rate, z = self.with_activities(ray), self.with_activities(evidence.x)
        lower, upper = evidence.limits
        norm = np.append(np.ones(self._n), self._rows.norm)
        blocking = rays.blocked(rate, lower, upper, norm)
        if len(blocking):
            rate, z, norm = rate[blocking], z[blocking], norm[blocking]
            distance = (np.where(rate > 0, upper[blocking], lower[blocking]) - z) / rate
            # Far from the optimum, the rows that face the ray enclose the problem soonest.
            return self._best(blocking, abs(rate) / norm if growing else -distance, memory)
        if not evidence.cost @ ray < -TOLERANCE:
            return NO_ELEMENTS
        # The ray is real. With zero costs, the optimality conditions ask only for feasibility.
        faults = self.faults(evidence, np.zeros(self._n), np.zeros(self._m), memory)
        if faults is None and evidence.limits is self._default_limits:
            self._known_rays.add(ray)
        return faults

    def helpful_columns(self, evidence: Evidence, memory: sc.Memory) -> Indices:
        """Return the variables that most cheaply break the restricted LP's proof of infeasibility.

        If there are none, a full solve confirms that the problem is infeasible.
        """
        small = memory.scratch
        rate = self._reduced_costs(np.zeros(self._n), small.dual_ray())
        movable = np.where(rate < 0, evidence.limits[1], evidence.limits[0]) != small.vertex
        helpful = ((np.abs(rate) > TOLERANCE) & movable).nonzero()[0]
        price = self._reduced_costs(evidence.cost, evidence.y)[helpful]
        return self._best(helpful, price / rate[helpful], memory)

    def with_activities(self, x: Floats) -> Floats:
        z = np.concatenate((x, np.empty(self._m)))
        combine(self._columns.lines, x, z[self._n :])
        return z

    def _reduced_costs(self, cost: Floats, y: Floats) -> Floats:
        paid = np.empty(self._n)
        combine(self._rows.lines, y, paid)
        return np.concatenate((cost - paid, y))
