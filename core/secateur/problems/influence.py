"""Influence maximisation, as coverage of sampled cascades."""

from numbers import Real
from typing import Any

import numpy as np

from .selection import Coverage, whole_number

#: The most nodes that the sampled cascades may hold in all. Each takes about 40 bytes at the peak.
MAX_ENTRIES = 20_000_000
#: Cascades drawn by default: so many for each node, within this range.
SAMPLES_PER_NODE, MIN_SAMPLES, MAX_SAMPLES = 20, 20_000, 5_000_000


class Influence(Coverage):
    """Choose the nodes of a networkx graph from which an independent cascade spreads furthest.

    Each target is one sampled cascade, traced backwards from a random node, and is covered by
    the nodes that it reached. The objective estimates how many nodes the chosen ones activate.

    Args:
        graph: Any kind of networkx graph. Items are in `graph.nodes` order.
        budget: How many nodes to choose.
        probability: The chance that an edge passes influence on, or the name of the edge
            attribute that holds it. An undirected edge passes it both ways.
        samples: How many cascades to draw. By default 20 a node and at least 20,000, but fewer
            where they are large.
        seed: Seeds the cascades.
    """

    def __init__(
        self,
        graph: Any,
        budget: int,
        probability: float | str = 0.1,
        *,
        samples: int | None = None,
        seed: int | None = 0,
    ) -> None:
        import networkx as nx
        from scipy.sparse import csc_array

        from .cascades import trace_backwards

        if not isinstance(graph, nx.Graph):
            raise ValueError(f"graph must be a networkx graph, not a {type(graph).__name__}")
        if not (size := len(graph)):
            raise ValueError("the graph has no nodes")
        whole_number("budget", budget)
        if samples is None:
            wanted = min(max(SAMPLES_PER_NODE * size, MIN_SAMPLES), MAX_SAMPLES)
        elif (wanted := whole_number("samples", samples, least=1)) > MAX_ENTRIES:
            raise ValueError(f"samples is {wanted:,}; the limit is {MAX_ENTRIES:,}")

        tail, head, chance = _arcs(graph, probability)
        by_head = head.argsort(kind="stable")
        first_arc = head[by_head].searchsorted(np.arange(size + 1))
        random = np.random.default_rng(seed)
        # Each run of `size` cascades ends once at every node, which lowers the variance.
        ends = np.resize(random.permutation(size), wanted)
        nodes, starts = trace_backwards(
            first_arc, tail[by_head], chance[by_head], ends, MAX_ENTRIES, random
        )
        drawn = len(starts) - 1
        if samples is not None and drawn < wanted:
            raise ValueError(
                f"{drawn:,} of the {wanted:,} samples already hold {MAX_ENTRIES:,} nodes, "
                "which is the limit: ask for fewer"
            )
        reached = csc_array((np.ones(len(nodes), dtype=bool), nodes, starts), shape=(size, drawn))
        super().__init__(reached, budget, size / drawn, labels=graph)


def _arcs(graph: Any, probability: float | str) -> tuple[Any, Any, Any]:
    """Return the tail, head and probability of each arc."""
    if isinstance(probability, str):
        edges = list(graph.edges(data=probability))
        chance = np.array([_chance(probability, *edge) for edge in edges], dtype=np.float64)
    elif isinstance(probability, Real) and 0 <= float(probability) <= 1:
        edges = list(graph.edges())
        chance = np.full(len(edges), float(probability))
    else:
        raise ValueError(
            f"probability must be a number from 0 to 1 or an attribute's name, not {probability!r}"
        )
    position = {node: index for index, node in enumerate(graph)}
    tail, head = (np.array([position[e[end]] for e in edges], dtype=np.int64) for end in (0, 1))
    if graph.is_directed():
        return tail, head, chance
    return np.r_[tail, head], np.r_[head, tail], np.r_[chance, chance]


def _chance(attribute: str, tail: Any, head: Any, value: Any) -> float:
    try:
        if 0 <= float(value) <= 1:
            return float(value)
    except (TypeError, ValueError):
        pass
    found = "missing" if value is None else repr(value)
    raise ValueError(
        f"{attribute!r} of edge {tail!r} to {head!r} is {found}, but must be a number from 0 to 1"
    )
