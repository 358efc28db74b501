"""Where a batch is solved: by an engine in this thread, in several threads, or on a cluster."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, Protocol

import numpy as np

from ..arrays import Indices
from ..contracts.memory import Memory
from ..contracts.solution import Batch
from ..problems.parameters import Instances, Values
from .engine import Engine

#: Threads deal a batch to this many solvers. Workers only decide how many run at once, so each
#: solver sees the same instances, and breaks ties the same way, at any number of workers.
LANES = 4
#: The first solver takes this many instances alone, and the others start from what it learned.
HEAD_START = 32
#: A varying array whose name begins with this is no parameter, but travels to the engine with them.
EXTRA = "#"


class Executor(Protocol):
    """Whatever solves a checked batch: an `Engine`, a `Solver`, `Threads` or a `Cluster`."""

    def solve_instances(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        """Return the answers in the instances' order."""


def checked_client(client: Any) -> Any:
    # Whoever holds a client has imported its library already.
    kind = getattr(sys.modules.get("distributed"), "Client", ())
    if client is not None and (not isinstance(client, kind) or client.asynchronous):
        raise ValueError(f"client must be a synchronous dask.distributed Client, not {client!r}")
    return client


def executor_for(engine: Engine, client: Any) -> Executor:
    """Return the engine itself, or its copies on a client's workers."""
    if client is None:
        return engine
    if client.status in ("closing", "closed"):
        raise ValueError("this solver's client is closed")
    from .cluster import Cluster

    return Cluster(engine, client)


def extras_of(instances: Instances) -> tuple[Instances, Values]:
    """Split a batch into its instances and its extras."""
    extras = {name: a for name, a in instances.varying.items() if name.startswith(EXTRA)}
    varying = {name: a for name, a in instances.varying.items() if name not in extras}
    return Instances(instances.shared, varying), extras


def deal(count: int, memories: Sequence[Memory] | None, lanes: int) -> list[Indices]:
    """Split a batch into at most `lanes` runs of rows. Those that share a memory stay together."""
    owners = np.arange(count)
    if memories:
        numbers: dict[int, int] = {}
        owners = np.array([numbers.setdefault(id(memory), len(numbers)) for memory in memories])
    distinct = int(owners.max()) + 1
    lanes = min(lanes, distinct)
    lane_of = owners * lanes // distinct
    return [(lane_of == lane).nonzero()[0] for lane in range(lanes)]


def share(memories: Sequence[Memory] | None, rows: Indices) -> list[Memory] | None:
    """Return the memories of some rows."""
    return [memories[row] for row in rows.tolist()] if memories else None


def gather(parts: Sequence[tuple[Indices, Batch]], size: int) -> Batch:
    """Undo `deal`."""
    rows = np.concatenate([rows for rows, _ in parts])
    batch = Batch.join([batch for _, batch in parts])
    if (rows[1:] > rows[:-1]).all():
        return batch
    return Batch.of([batch[place] for place in rows.argsort().tolist()], size)


class Threads:
    """Lanes in this process, each a `fork()` of the first solver.

    Args:
        least: The fewest instances that are worth a lane.
    """

    def __init__(
        self, first: Any, workers: int, head_start: int = HEAD_START, least: int = 2
    ) -> None:
        self._solvers, self._workers, self._head_start = [first], workers, head_start
        self._least = least

    def solve_instances(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        """Solve a batch, in which one memory may serve several instances."""
        first, count = self._solvers[0], len(instances)
        alone = count if count < 2 * self._least else min(max(self._head_start, 0), count)
        self._head_start -= alone
        if alone == count:
            return first.solve_instances(instances, memories)
        if alone:
            head, rest = np.split(np.arange(count), [alone])
            early = first.solve_instances(instances.take(head), share(memories, head))
            late = self.solve_instances(instances.take(rest), share(memories, rest))
            return Batch.join([early, late])
        dealt = deal(count, memories, min(LANES, count // self._least))
        while len(self._solvers) < len(dealt):
            self._solvers.append(first.fork())

        def solve_lane(solver: Executor, rows: Indices) -> tuple[Indices, Batch]:
            return rows, solver.solve_instances(instances.take(rows), share(memories, rows))

        parts = in_threads(self._workers, solve_lane, self._solvers, dealt)
        return gather(parts, first.problem.size)


def in_threads(workers: int, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    """Map a function on this many threads. None is still running when this returns or raises."""
    if workers == 1:
        return list(map(function, *arguments))
    pool = _pool(workers, os.getpid())
    futures = [pool.submit(function, *each) for each in zip(*arguments, strict=False)]
    try:
        return [future.result() for future in futures]
    finally:
        wait([future for future in futures if not future.cancel()])


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """Return a pool of threads. Those of a parent process are gone after a fork."""
    return ThreadPoolExecutor(count)
