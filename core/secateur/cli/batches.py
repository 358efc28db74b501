"""Solving a table in batches: large enough to be quick, and short enough to be lost in a kill."""

from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np

from ..arrays import Floats
from ..contracts.solution import Batch
from ..problems.base import Problem
from ..pruning.pruner import Pruner
from .scenarios import AnyScenarios
from .tables import Chunk

#: About how many numbers are held at a time, as parameters or as decisions.
LOCAL_NUMBERS, CLUSTER_NUMBERS = 2**18, 2**23
#: And how many rows, each of which may be several Python objects.
LOCAL_ROWS, CLUSTER_ROWS = 2**11, 2**15
#: Batches grow until they take about this long, and answers are handed on this often.
LOCAL_SECONDS, CLUSTER_SECONDS = 0.05, 2.0
#: A local batch's problems have this many entries in all, so that even cold solves end soon.
LOCAL_ENTRIES = 2**16

#: Some rows' ids, if the table has them, and their solutions.
Answers = tuple[list[str], Batch]


def solved(pruner: Pruner, scenarios: AnyScenarios, skip: int, client: Any) -> Iterator[Answers]:
    """Yield the ids and the answers of all rows but the first `skip`.

    Answers are handed on once they have cost a moment's work, so a slow row's is at once.
    """
    row_size = scenarios.instance_size + pruner.problem.size
    if client is None:
        seconds, held = LOCAL_SECONDS, min(LOCAL_NUMBERS // row_size or 1, LOCAL_ROWS)
        least, most = 1, min(held, _safe_batch(pruner.problem))
    else:
        seconds, held = CLUSTER_SECONDS, 1
        least = 4 * max(sum(client.nthreads().values()), 1)
        most = max(min(CLUSTER_NUMBERS // row_size, CLUSTER_ROWS), least)
    rows, size, spent, count = _Rows(scenarios.table.chunks()), least, 0.0, 0
    rows.skip(skip)
    waiting: list[Answers] = []
    try:
        while taken := rows.take(size):
            (ids, numbers), started = taken, perf_counter()
            waiting.append((ids, pruner.solve_batch(scenarios.values(numbers))))
            took = perf_counter() - started
            spent, count = spent + took, count + len(numbers)
            size = min(2 * size, most) if took < seconds else max(int(size * seconds / took), least)
            if spent >= seconds or count >= held:
                ready, waiting, spent, count = waiting, [], 0.0, 0
                yield from _joined(ready)
    except (Exception, KeyboardInterrupt):
        yield from _joined(waiting)
        raise
    yield from _joined(waiting)


def _joined(parts: list[Answers]) -> Iterator[Answers]:
    if parts:
        yield [id for ids, _ in parts for id in ids], Batch.join([batch for _, batch in parts])


def _safe_batch(problem: Problem) -> int:
    """Return how many rows may share a batch, given that slow ones can follow quick ones."""
    size = problem.solve_size()
    return 1 if size is None else LOCAL_ENTRIES // (size + 1) or 1


class _Rows:
    """A table's rows, handed out in any amounts."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._chunks = chunks
        self._rest: Chunk | None = None

    def skip(self, count: int) -> None:
        for _ in self._parts(count):
            pass

    def take(self, count: int) -> tuple[list[str], Floats] | None:
        """Return the ids and the numbers of up to `count` rows; None at the table's end."""
        if not (parts := list(self._parts(count))):
            return None
        return [id for part in parts for id in part.ids], np.concatenate([p.numbers for p in parts])

    def _parts(self, count: int) -> Iterator[Chunk]:
        while count > 0 and (chunk := self._rest or next(self._chunks, None)):
            self._rest = chunk.take(slice(count, None)) if count < len(chunk.rows) else None
            yield chunk.take(slice(count))
            count -= len(chunk.rows)
