"""`sc.load`: problems from files and from other libraries' objects."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .dispatch.formats import advice, file_format, read
from .dispatch.registry import PluginError, Plugins, installed
from .problems.base import Problem

__all__ = ["file_format", "load", "open_bytes"]


def load(what: Any, /, *, plugins: Plugins | None = None, **options: Any) -> Problem:
    """Read a problem from a file or an object, through the first plugin that recognises it.

    Args:
        what: A path, or another library's object. `secateur plugins` lists what is read.
        plugins: The plugins to ask, if not the installed ones.
        **options: Passed to the plugin. Graphs take `source=`, `target=` and `weight=`.
    """
    if isinstance(what, Problem) and not options:
        return what
    if isinstance(what, str | os.PathLike):
        what = Path(what).expanduser()
        what.open("rb").close()  # The operating system names the cause best.
    plugins = plugins or installed()
    if (problem := read(what, options, plugins)) is not None:
        return problem
    kind = f"the file {what.name!r}" if isinstance(what, Path) else f"a {type(what).__name__}"
    raise PluginError(f"no plugin reads {kind}" + advice(what, "READS", plugins))


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """Open a file for reading, unpacking it if its name ends in `.gz`.

    A damaged archive raises ValueError, as `secateur_load` should.
    """
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None
