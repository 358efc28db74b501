"""Distances to facilities, and the swaps that shorten them. No table here is n x n."""

import numpy as np
from scipy.sparse import csgraph

from ...arrays import Floats, Indices
from .graph import Graph

#: The clients' distances to all nodes fill about this many entries, or the least number of rows.
TABLE_SIZE = 2**22
LEAST_CLIENTS, MOST_CLIENTS = 32, 512
#: A component with this share of the nodes is the graph, and the others are strays.
MAIN_SHARE = 0.95
#: Swaps tried, beyond two for each facility.
SWAPS = 40
#: For how many swaps a node that lost its facility cannot get one back.
TENURE = 20


class Distances:
    """Shortest paths from facilities to nodes, and the order of merit among sets of facilities.

    A set is judged by its largest distance and then by its mean, with no distance above `cap`.
    """

    def __init__(self, graph: Graph, k: int) -> None:
        self.lengths = lengths = graph.lengths
        self.backwards = lengths.T.tocsr() if graph.directed else lengths
        count, component = csgraph.connected_components(lengths, connection="strong")
        across = component[graph.tails] != component[graph.heads]
        # Reaching every node takes a facility in each component that no edge enters.
        needed = count - len(np.unique(component[graph.heads[across]]))
        main = component == np.bincount(component).argmax()
        #: The few nodes that lie outside the main component, if not all can be reached.
        self.ignored = ~main & (needed > k and main.mean() >= MAIN_SHARE)
        #: Whether every choice leaves out a node that counts, so that only the mean matters.
        self.fragmented = needed > k and not self.ignored.any()

        busiest_first = np.argsort(-np.diff(lengths.indptr), kind="stable")
        hubs = busiest_first[np.unique(component[busiest_first], return_index=True)[1]]
        radius = self.to_nearest(hubs).max() + graph.weights[across].max(initial=0)
        #: About the longest distance that is finite.
        self.span = 2 * radius or 1.0
        # Where all can be reached, reaching one more node outweighs everything else.
        self.cap = self.span * (1 if self.fragmented else len(graph))

    def to_nearest(self, facilities: Indices) -> Floats:
        """Return each node's distance from its nearest facility; infinite if none reaches it."""
        nearest = csgraph.dijkstra(self.lengths, indices=facilities, min_only=True)
        return np.where(self.ignored, 0, nearest)

    def table(self, clients: Indices) -> Floats:
        """Return the distance to each client (a row) from every node."""
        table = csgraph.dijkstra(self.backwards, indices=clients, limit=self.cap)
        return np.minimum(table, self.cap, out=table)

    def cost(self, nearest: Floats) -> tuple[float, float]:
        nearest = np.minimum(nearest, self.cap)
        return nearest.max(), nearest.mean()

    def sample_clients(self) -> Indices:
        """Choose the nodes that stand in for all the others."""
        count = np.clip(TABLE_SIZE // len(self.ignored), LEAST_CLIENTS, MOST_CLIENTS)
        return np.random.default_rng(0).permutation(np.flatnonzero(~self.ignored))[:count]


def cheapest(largest: Floats, total: Floats) -> int:
    """Return the place of the least `largest`, with ties going to the least `total`."""
    return int(np.where(largest == largest.min(), total, np.inf).argmin())


def improve(facilities: Indices, distances: Distances, clients: Indices, table: Floats) -> Indices:
    """Move one facility at a time, and return the cheapest set met.

    The swap that is best for the clients is measured on the whole graph. The node that it serves
    worst becomes a client, so the next swap cannot overlook it. The largest distance has wide
    plateaus, so swaps that do not help are taken too, and a node just left is barred for a while.
    """
    if len(facilities) == table.shape[1]:
        return facilities
    known, rows = set(clients.tolist()), list(table)
    nearest = distances.to_nearest(facilities)
    best, lowest = facilities, distances.cost(nearest)
    barred: list[int] = []
    tenure = min(TENURE, (len(nearest) - len(facilities)) // 2)
    for _ in range(SWAPS + 2 * len(facilities)):
        if not distances.fragmented and (farthest := int(nearest.argmax())) not in known:
            known.add(farthest)
            rows.extend(distances.table(np.array([farthest])))
        recent = barred[::-1][:tenure]
        leaving, entering = _best_swap(facilities, rows, recent, distances.cap)
        barred.append(facilities[leaving])
        facilities = np.append(np.delete(facilities, leaving), entering)
        nearest = distances.to_nearest(facilities)
        if (cost := distances.cost(nearest)) < lowest:
            best, lowest = facilities, cost
    return best


def _best_swap(
    facilities: Indices, rows: list[Floats], barred: list[int], cap: float
) -> tuple[int, int]:
    """Return which facility to drop and which node to add, trying all pairs in one pass."""
    served = np.array([[*row[facilities], cap] for row in rows])
    owner = served.argmin(axis=1)
    first, second = np.sort(served, axis=1)[:, :2].T
    size = len(rows[0])
    largest, total = np.zeros(size), np.zeros(size)
    for row, distance in zip(rows, first, strict=True):
        with_entrant = np.minimum(row, distance)
        np.maximum(largest, with_entrant, out=largest)
        total += with_entrant
    largest[[*facilities, *barred]] = np.inf

    options = []
    for leaving in range(len(facilities)):
        new_largest, new_total = largest.copy(), total.copy()
        for client in np.flatnonzero(owner == leaving):
            without = np.minimum(rows[client], second[client])
            np.maximum(new_largest, without, out=new_largest)
            new_total += without - np.minimum(without, first[client])
        entering = cheapest(new_largest, new_total)
        options.append((new_largest[entering], new_total[entering], leaving, entering))
    return min(options)[2:]
