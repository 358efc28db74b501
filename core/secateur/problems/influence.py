"""Influence maximisation, as coverage of sampled cascades."""

from numbers import Real
from typing import Any

import numpy as np

from ..arrays import whole_number
from .selection import Coverage

#: The most nodes that the sampled cascades may hold in all. Each takes about 40 bytes at the peak.
MAX_ENTRIES = 20_000_000
#: The fewest cascades drawn by default, if they fit, and the most that can be.
MIN_SAMPLES, MAX_SAMPLES = 20_000, 10_000_000


class Influence(Coverage):
    """Choose the nodes of a networkx graph from which an independent cascade spreads furthest.

    Each target is one sampled cascade, traced backwards from a random node, and is covered by
    the nodes that it reached. The objective estimates how many nodes the chosen ones activate.

    Args:
        graph: Any kind of networkx graph. Items are in `graph.nodes` order.
        budget: How many nodes to choose.
        probability: The chance that an edge passes influence on, or the name of the edge
            attribute that holds it. An undirected edge passes it both ways.
        samples: How many cascades to draw. By default, enough to know the greatest influence
            of one node to about 3%, as far as memory allows.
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
        least, most = MIN_SAMPLES, MAX_SAMPLES
        if samples is not None:
            least = most = whole_number("samples", samples, least=1)
            if most > MAX_SAMPLES:
                raise ValueError(f"samples is {most:,}; the limit is {MAX_SAMPLES:,}")

        tail, head, chance = _arcs(graph, probability)
        by_head = head.argsort(kind="stable")
        first_arc = head[by_head].searchsorted(np.arange(size + 1))
        random = np.random.default_rng(seed)
        # Each run of `size` cascades ends once at every node, which lowers the variance.
        ends = random.permutation(size)
        nodes, starts = trace_backwards(
            first_arc, tail[by_head], chance[by_head], ends, least, most, MAX_ENTRIES, random
        )
        drawn = len(starts) - 1
        if samples is not None and drawn < least:
            raise ValueError(
                f"{drawn:,} of the {least:,} samples already hold {MAX_ENTRIES:,} nodes, "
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
