"""Results on their way to a file: rows are kept as they come, so that a killed run can go on."""

import csv
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import archive
from ..arrays import Array
from .tables.delimited import allow_long_cells
from .tables.writing import Columns, csv_cells, write_table


def side_files(out: Path) -> tuple[Path, Path]:
    """Return where an unfinished run keeps its rows, and its note of which job they belong to."""
    return Path(f"{out}.partial"), Path(f"{out}.job")


class Journal:
    """A CSV file that only grows, and becomes `out` once `finish` is called.

    Args:
        out: The table to write.
        columns: Its columns, one of which is "status".
        job: All that the results depend on, by name. Rows are resumed only for the same job.

    Attributes:
        statuses: How many of the rows so far have each status.
    """

    def __init__(self, out: Path, columns: Columns, job: dict[str, Any]) -> None:
        self._out, self._columns, self._job = out, columns, job
        self._status = columns.headings.index("status")
        self._path, self._job_path = side_files(out)
        self._is_final = out.suffix.lower() == ".csv"  # Else the rows are converted at the end.
        self._finished = False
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
                self._append([csv_cells(self._columns.headings, True)])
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

    def add(self, cells: Array) -> None:
        """Hand rows to the operating system, which keeps them even if this process is killed.

        `cells` is an array of strings, with the numbers `spelt`. It is changed.
        """
        statuses = Counter(cells[:, self._status].tolist())
        for position in self._columns.texts:
            if position != self._status:
                cells[:, position] = csv_cells(cells[:, position].tolist(), self._is_final)
        self._append(cells.tolist())
        self.statuses += statuses

    def _append(self, rows: list[Sequence[str]]) -> None:
        self._file.write("\r\n".join([*map(",".join, rows), ""]).encode())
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
            write_table(self._out, self._columns, (cells for cells, _ in self._rows()))
        self._finished = True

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
