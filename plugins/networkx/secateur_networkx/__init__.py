"""networkx backend: shortest paths on compiled arrays, from graphs and road-network files."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import secateur as sc
from secateur.arrays import NO_ELEMENTS, Floats, Indices
from secateur.problems.parameters import Values

if TYPE_CHECKING:
    from .router import Router

sc.require("networkx")

SECATEUR_READS = (".graphml", ".gr", ".tntp", "networkx graphs")

#: With fewer arcs than this, a full search takes less time than calling a hook.
WORTH_PRUNING = 500


@sc.hookimpl
def secateur_load(source: object, options: Mapping[str, Any]) -> sc.Problem | None:
    from .reading import read

    return read(source, options)


@sc.hookimpl
def secateur_open(problem: sc.Problem, settings: sc.Settings) -> sc.Offer | None:
    if not isinstance(problem, sc.ShortestPath):
        return None

    def start() -> "Router":
        if settings.options:
            raise ValueError(f"the networkx backend has no option {next(iter(settings.options))!r}")
        from .router import Router, load_kernels

        load_kernels(settings.pruning)
        return Router(problem, settings.certify)

    # An acyclic graph is solved by one pass over its arcs, and no proof can read fewer.
    simple = problem.acyclic or len(problem.arcs.edge) < WORTH_PRUNING
    return sc.Offer(
        50,
        "a graph search is faster than any LP solver",
        start,
        universe=problem.size,
        elements="edges",
        work="nodes visited",
        outlook=sc.Outlook.NO_GAIN if simple else sc.Outlook.MAY_PAY,
        effort=lambda state: state.effort,
        reads=frozenset({"source", "target"}),
    )


@sc.hookimpl
def secateur_solve(state: "Router", values: Values, time_limit: float) -> sc.Solution:
    if len(values) > 1:
        return state.trips.solve(values, time_limit)
    return state.solve(values["cost"], None, time_limit)


@sc.hookimpl
def secateur_solve_batch(
    state: "Router", instances: sc.Instances, time_limit: float
) -> sc.Batch | None:
    if len(instances.shared) + len(instances.varying) > 1:
        return state.trips.solve_batch(instances, time_limit)
    return state.solve_batch(instances.varying["cost"], None, time_limit)


@sc.hookimpl
def secateur_solve_each(states: Sequence["Router"], costs: Floats) -> Floats | None:
    x = np.zeros(costs.shape)
    return x if all(map(type(states[0]).mark_route, states, costs, x)) else None


@sc.hookimpl
def secateur_solve_restricted(
    state: "Router", values: Values, memory: sc.Memory, time_limit: float
) -> sc.Solution:
    return state.solve(values["cost"], memory.mask, time_limit)


@sc.hookimpl
def secateur_solve_restricted_batch(
    state: "Router", instances: sc.Instances, memory: sc.Memory, time_limit: float
) -> sc.Batch | None:
    return state.solve_batch(instances.varying["cost"], memory.mask, time_limit)


@sc.hookimpl
def secateur_extract(
    state: "Router", values: Values, solution: sc.Solution, memory: sc.Memory
) -> Indices:
    if solution.status is not sc.Status.OPTIMAL:
        return NO_ELEMENTS
    state.observe(values["cost"], memory)
    return solution.edges


@sc.hookimpl
def secateur_certify(
    state: "Router", values: Values, solution: sc.Solution, memory: sc.Memory
) -> sc.Solution | Indices:
    return state.certify(values["cost"], solution, memory)


@sc.hookimpl
def secateur_certify_batch(
    state: "Router", instances: sc.Instances, batch: sc.Batch, memory: sc.Memory
) -> Sequence[sc.Solution | Indices]:
    costs = instances.varying["cost"]
    return [state.certify(*pair, memory) for pair in zip(costs, batch, strict=True)]
