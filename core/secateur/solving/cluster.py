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
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped, unused-ignore]
from distributed import Client, SchedulerPlugin, WorkerPlugin, as_completed, get_worker

from ..arrays import Array
from ..contracts.memory import Memory
from ..contracts.solution import Batch
from ..problems.base import Problem
from ..problems.parameters import Instances, Values

if TYPE_CHECKING:
    from .solver import Solver

#: A repeatable batch is dealt to this many solvers, however many workers hold them.
LANES = 16
#: The most bytes of instances in one piece, unless a single instance has more.
PIECE_BYTES = 2**22


class Piece(NamedTuple):
    """Instances to solve, on the solver of one lane or, if that is None, on any."""

    lane: int | None
    given: Values
    memories: list[dict[str, Array]] | None
    last: bool


class Result(NamedTuple):
    """A piece's answers, the memories that they left, and what the solver has to report."""

    batch: Batch
    memories: list[dict[str, Array]]
    report: Any


#: The worker that should run a task, if it matters, and the rows and lane of each of its pieces.
Task = tuple[str | None, list[tuple[slice, int | None]]]


class Cluster:
    """Copies of one solver on a client's workers. They go when this object does.

    Args:
        client: A synchronous `distributed.Client`.
        recipe: Makes one copy.
        repeatable: Whether each copy must see the same instances with any number of workers.
    """

    def __init__(self, client: Client, recipe: Callable[[], "Solver"], repeatable: bool) -> None:
        self._client, self._repeatable = client, repeatable
        self._name = f"secateur-{client.id}-{uuid.uuid4().hex}"
        weakref.finalize(self, _dismiss, client, self._name).atexit = False
        client.register_plugin(Janitor(), name="secateur-janitor")
        workshop = Workshop(cloudpickle.dumps(recipe))
        try:
            client.register_plugin(workshop, name=self._name)
        except OSError:  # A worker died just then.
            client.register_plugin(workshop, name=self._name)

    def solve(
        self, problem: Problem, instances: Instances, memories: Sequence[Memory] | None
    ) -> list[Result]:
        """Solve a batch, update `memories`, and return the results in the instances' order."""
        threads = self._client.nthreads()
        slots = [worker for worker in sorted(threads) for _ in range(threads[worker])] or [None]
        tasks = _in_lanes(instances, slots) if self._repeatable else _shrinking(instances, slots)
        shared = {
            name: value
            for name, value in instances.shared.items()
            if value is not problem.parameter(name).default
        }
        under_way: dict[Any, Task] = {}

        def submit(task: Task) -> Any:
            worker, parts = task
            pieces = [
                Piece(
                    lane,
                    shared | instances.take(rows).varying,
                    [memory.to_arrays() for memory in memories[rows]] if memories else None,
                    rows.stop >= len(instances),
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

        results: dict[int, Result] = {}
        try:
            finishing = as_completed(
                list(map(submit, islice(tasks, 2 * len(slots)))), loop=self._client.loop
            )
            for future in finishing:
                finishing.update(list(map(submit, islice(tasks, 1))))
                starts = [rows.start for rows, _ in under_way[future][1]]
                results.update(zip(starts, map(pickle.loads, future.result()), strict=True))
                del under_way[future]
        finally:
            if under_way:  # Else the client would keep a failed task, and this solver with it.
                self._client.cancel(list(under_way))
        ordered = [results[start] for start in sorted(results)]
        returned = (arrays for result in ordered for arrays in result.memories)
        for memory, arrays in zip(memories or (), returned, strict=True):
            vars(memory).update(vars(Memory.from_arrays(arrays, len(memory.mask))))
        return ordered


def _shrinking(instances: Instances, slots: Sequence[str | None]) -> Iterator[Task]:
    """Large pieces first, to spare messages; small ones last, so that workers end together."""
    count, start = len(instances), 0
    most = PIECE_BYTES * count // max(sum(a.nbytes for a in instances.varying.values()), 1)
    while start < count:
        size = max(min(max(count - start, count // 8) // (3 * len(slots)), most), 1)
        yield None, [(slice(start, start + size), None)]
        start += size


def _in_lanes(instances: Instances, slots: Sequence[str | None]) -> Iterator[Task]:
    """Equal pieces, each for a solver that stays on one worker; one task for each thread."""
    lanes = min(LANES, len(instances))
    edges = [len(instances) * lane // lanes for lane in range(lanes + 1)]
    parts: list[tuple[slice, int | None]] = [
        (slice(*ends), lane) for lane, ends in enumerate(pairwise(edges))
    ]
    for place, worker in enumerate(slots[:lanes]):
        yield worker, parts[place :: len(slots)]


class Workshop(WorkerPlugin):  # type: ignore[misc]
    """One worker's warm solvers. A task takes one out while it runs, so none is shared."""

    def __init__(self, recipe: bytes) -> None:
        self._recipe = recipe
        self._make: Callable[[], Solver] | None = None
        self._idle: dict[int | None, list[Solver]] = {}

    def solve(self, piece: Piece) -> bytes:
        """Return a pickled `Result`: its lazy parts are read before the solver moves on."""
        idle = self._idle.setdefault(piece.lane, [])
        try:
            solver = idle.pop()
        except IndexError:
            self._make = self._make or pickle.loads(self._recipe)
            solver = self._make()
        # A batch of sparse matrices is an array of objects, and is checked as a list.
        given = {name: list(a) if a.dtype == object else a for name, a in piece.given.items()}
        memories = list(map(Memory.from_arrays, piece.memories or ()))
        batch = solver.solve_instances(solver.problem.instances(given), memories or None)
        result = Result(batch, [m.to_arrays() for m in memories], solver._report(piece.last))
        pickled = cloudpickle.dumps(result)
        idle.append(solver)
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
