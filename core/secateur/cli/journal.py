"""Results on their way to a file: each row is kept as it comes, so that a killed run can go on."""

import csv
import io
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import archive
from .cells import allow_long_cells
from .tables import as_text, write_table


def side_files(out: Path) -> tuple[Path, Path]:
    """Return where an unfinished run keeps its rows, and its note of which job they belong to."""
    return Path(f"{out}.partial"), Path(f"{out}.job")


class Journal:
    """A CSV file that only grows, and becomes `out` once `finish` is called.

    Args:
        out: The table to write.
        header: Its headings, one of which is "status".
        texts: The positions of the columns that hold text.
        job: All that the results depend on, by name. Rows are resumed only for the same job.

    Attributes:
        statuses: How many of the rows so far have each status.
    """

    def __init__(
        self, out: Path, header: Sequence[str], texts: Sequence[int], job: dict[str, Any]
    ) -> None:
        self._out, self._header, self._texts, self._job = out, header, texts, job
        self._status = header.index("status")
        self._path, self._job_path = side_files(out)
        self._is_final = out.suffix.lower() == ".csv"  # Else the rows are converted at the end.
        self._finished = False
        self._line = io.StringIO()
        self._writer = csv.writer(self._line)
        self.statuses: Counter[str] = Counter()

    def open(self, resume: bool, restart: bool) -> None:
        """Take up an unfinished run's rows, or discard them, or refuse to do either unasked."""
        self._file = self._path.open("a+b")
        try:
            _lock(self._file, self._out)
            end = 0
            if not restart and next(self._rows(), None):
                self._check_resumable(resume)
                for cells, end in self._rows():  # noqa: B007
                    self.statuses[cells[self._status]] += 1
            self._file.truncate(end)
            if not end:
                os.fsync(self._file.fileno())  # No old row may outlive the old job's note.
                archive.write(self._job_path, "solve job", self._job, {})
                self._append(list(map(as_text, self._header)))
        except BaseException:
            self._file.close()
            raise

    def _check_resumable(self, resume: bool) -> None:
        if not resume:
            raise ValueError(
                f"{self._path} holds the rows of an unfinished run: "
                "go on with --resume, or discard them with --restart"
            )
        earlier = archive.read(self._job_path, "solve job")[0] if self._job_path.exists() else None
        if earlier is None:
            raise ValueError(f"cannot resume without {self._job_path}: begin again with --restart")
        if changed := [name for name, value in self._job.items() if earlier.get(name) != value]:
            raise ValueError(
                f"cannot resume, as the {changed[0]} changed since {self._path} was begun: "
                "undo that, or begin again with --restart"
            )

    def _rows(self) -> Iterator[tuple[list[str], int]]:
        """Yield each whole row and the offset of its end, up to where a kill tore one."""
        allow_long_cells()
        self._file.seek(0)
        with suppress(csv.Error, UnicodeDecodeError):
            reader = csv.reader(_until_torn(self._file), strict=True)
            width = len(next(reader, ()))
            for cells in reader:
                if len(cells) != width:
                    return
                yield cells, self._file.tell()

    def add(self, cells: list[Any]) -> None:
        """Hand one row to the operating system, which keeps it even if this process is killed."""
        if self._is_final:
            for position in self._texts:
                cells[position] = as_text(cells[position])
        self._append(cells)
        self.statuses[cells[self._status]] += 1

    def _append(self, cells: list[Any]) -> None:
        self._line.seek(0)
        self._line.truncate()
        self._writer.writerow(cells)
        self._file.write(self._line.getvalue().encode())
        self._file.flush()

    def finish(self) -> None:
        """Give the rows their final name and format."""
        if self._is_final:
            os.fsync(self._file.fileno())
            if self._out.exists():
                shutil.copymode(self._out, self._path)
            if sys.platform == "win32":  # It cannot move an open file.
                self._file.close()
            os.replace(self._path, self._out)
        else:
            write_table(self._out, self._header, (self._typed(cells) for cells, _ in self._rows()))
        self._finished = True

    def _typed(self, cells: list[str]) -> list[Any]:
        return [
            cell if position in self._texts else float(cell) if cell else None
            for position, cell in enumerate(cells)
        ]

    def close(self) -> None:
        """Remove the side files, unless they hold rows that are nowhere else."""
        self._file.close()
        if self._finished or not self.statuses:
            self._path.unlink(missing_ok=True)
            self._job_path.unlink(missing_ok=True)


def _until_torn(file: Any) -> Iterator[str]:
    for line in file:
        if not line.endswith(b"\n"):
            return
        yield line.decode()


def _lock(file: Any, out: Path) -> None:
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(f"another run is writing {out}") from None
