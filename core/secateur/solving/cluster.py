"""Batch solves on the workers of a `dask.distributed` client.

The problem travels as a worker plugin, which the scheduler also gives to workers that join later.
Tasks carry only instances, so Dask can run any of them again elsewhere if its worker dies.
"""

import pickle
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from distributed import Client, SchedulerPlugin, WorkerPlugin, as_completed, get_worker

from ..arrays import Array, Indices
from ..contracts.memory import Memory
from ..contracts.solution import Batch
from ..problems.parameters import Instances, Values
from .engine import Engine
from .executors import deal, extras_of, gather, share

#: A repeatable batch is dealt to this many solvers, however many workers hold them.
LANES = 16
#: The most bytes of instances in one piece, unless a single instance has more.
PIECE_BYTES = 2**22


class Piece(NamedTuple):
    """Instances to solve, on the solver of one lane or, if that is None, on any."""

    lane: int | None
    given: Values
    extras: Values
    memories: list[dict[str, Array]]
    last: bool


class Result(NamedTuple):
    """A piece's answers, the memories that they left, and what the solver has to report."""

    batch: Batch
    memories: list[dict[str, Array]]
    report: Any


#: The worker that should run a task, if it matters, and the rows and lane of each of its pieces.
Task = tuple[str | None, list[tuple[Indices, int | None]]]


class Cluster:
    """Copies of one engine on a client's workers. They go when this object does."""

    def __init__(self, engine: Engine, client: Client) -> None:
        self._engine, self._client = engine, client
        self._name = f"secateur-{client.id}-{uuid.uuid4().hex}"
        weakref.finalize(self, _dismiss, client, self._name).atexit = False
        client.register_plugin(Janitor(), name="secateur-janitor")
        workshop = Workshop(cloudpickle.dumps(engine.recipe()))
        try:
            client.register_plugin(workshop, name=self._name)
        except OSError:  # A worker died just then.
            client.register_plugin(workshop, name=self._name)

    def solve_instances(self, instances: Instances, memories: Sequence[Memory] | None) -> Batch:
        """Solve a batch, update `memories`, and tell the engine what its copies learned."""
        if self._client.status in ("closing", "closed"):
            raise ValueError("this solver's client is closed")
        engine, problem = self._engine, self._engine.binding.problem
        threads = self._client.nthreads()
        slots = [worker for worker in sorted(threads) for _ in range(threads[worker])] or [None]
        tasks = (
            _in_lanes(instances, memories, slots)
            if engine.repeatable
            else _shrinking(instances, slots)
        )
        shared = {
            name: value
            for name, value in instances.shared.items()
            if name not in problem.parameters or value is not problem.parameters[name].default
        }
        own, extras = extras_of(instances)
        under_way: dict[Any, Task] = {}

        def submit(task: Task) -> Any:
            worker, parts = task
            pieces = [
                Piece(
                    lane,
                    shared | own.take(rows).varying,
                    {name: array[rows] for name, array in extras.items()},
                    [memory.to_arrays() for memory in share(memories, rows) or ()],
                    rows[-1] == len(instances) - 1,
                )
                for rows, lane in parts
            ]
            where = {"workers": [worker], "allow_other_workers": True} if worker else {}
            with warnings.catch_warnings():
                # Scattered data would be lost with its worker; a task's own is not.
                warnings.filterwarnings("ignore", "Sending large graph")
                future = self._client.submit(
                    solve_pieces, self._name, pickle.dumps(pieces), pure=False, **where
                )
            under_way[future] = task
            return future

        results: list[tuple[Indices, Result]] = []
        try:
            finishing = as_completed(
                list(map(submit, islice(tasks, 2 * len(slots)))), loop=self._client.loop
            )
            for future in finishing:
                finishing.update(list(map(submit, islice(tasks, 1))))
                dealt = [rows for rows, _ in under_way[future][1]]
                results += zip(dealt, map(pickle.loads, future.result()), strict=True)
                del under_way[future]
        finally:
            if under_way:  # Else the client would keep a failed task, and this solver with it.
                self._client.cancel(list(under_way))
        results.sort(key=lambda pair: pair[0][0])
        for rows, result in results:
            engine.absorb(result.report)
            for memory, arrays in zip(share(memories, rows) or (), result.memories, strict=True):
                vars(memory).update(vars(Memory.from_arrays(arrays, len(memory.mask))))
        return gather([(rows, result.batch) for rows, result in results], problem.size)


def _shrinking(instances: Instances, slots: Sequence[str | None]) -> Iterator[Task]:
    """Large pieces first, to spare messages; small ones last, so that workers end together."""
    count, start = len(instances), 0
    most = PIECE_BYTES * count // max(sum(map(_bytes, instances.varying.values())), 1)
    while start < count:
        size = max(min(max(count - start, count // 8) // (3 * len(slots)), most), 1)
        yield None, [(np.arange(start, min(start + size, count)), None)]
        start += size


def _bytes(array: Array) -> int:
    if array.dtype != object:
        return array.nbytes
    return sum(8 * matrix.size for matrix in array)


def _in_lanes(
    instances: Instances, memories: Sequence[Memory] | None, slots: Sequence[str | None]
) -> Iterator[Task]:
    """Equal pieces, each for a solver that stays on one worker; one task for each thread."""
    parts: list[tuple[Indices, int | None]] = [
        (rows, lane) for lane, rows in enumerate(deal(len(instances), memories, LANES))
    ]
    for place, worker in enumerate(slots[: len(parts)]):
        yield worker, parts[place :: len(slots)]


class Workshop(WorkerPlugin):  # type: ignore[misc]
    """One worker's warm solvers. A task takes one out while it runs, so none is shared."""

    def __init__(self, recipe: bytes) -> None:
        self._recipe = recipe
        self._make: Callable[[], Engine] | None = None
        self._idle: dict[int | None, list[Engine]] = {}

    def solve(self, piece: Piece) -> bytes:
        """Return a pickled `Result`: its lazy parts are read before the solver moves on."""
        idle = self._idle.setdefault(piece.lane, [])
        try:
            engine = idle.pop()
        except IndexError:
            self._make = self._make or pickle.loads(self._recipe)
            engine = self._make()
        # A batch of sparse matrices is an array of objects, and is checked as a list.
        given = {name: list(a) if a.dtype == object else a for name, a in piece.given.items()}
        memories = list(map(Memory.from_arrays, piece.memories))
        instances = engine.binding.problem.instances(given, matrices=True)
        instances.varying |= piece.extras
        batch = engine.solve_instances(instances, memories or None)
        result = Result(batch, [m.to_arrays() for m in memories], engine.report(piece.last))
        pickled = cloudpickle.dumps(result)
        idle.append(engine)
        return pickled


def solve_pieces(name: str, pieces: bytes) -> list[bytes]:
    """The task that workers run."""
    return list(map(get_worker().plugins[name].solve, pickle.loads(pieces)))


class Janitor(SchedulerPlugin):  # type: ignore[misc]
    """Removes the workshops of a client that has closed or been killed."""

    idempotent = True

    def remove_client(self, scheduler: Any, client: str) -> None:
        for name in list(scheduler.worker_plugins):
            if name.startswith(f"secateur-{client}-"):
                _soon(scheduler.loop, partial(scheduler.unregister_worker_plugin, None, name))


def _dismiss(client: Client, name: str) -> None:
    # The collector may call this in any thread, the client's own too, so it must not wait.
    if client.status == "running":
        _soon(client.loop, partial(client.unregister_worker_plugin, name))


def _soon(loop: Any, tidy: Callable[[], Any]) -> None:
    async def attempt() -> None:
        with suppress(Exception):  # The cluster may have gone first.
            await tidy()

    loop.add_callback(attempt)
