"""`sc.load`: problems from files and from other libraries' objects."""

import ast
import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .dispatch.backend import read
from .dispatch.registry import BACKENDS, Plugin, PluginError, Plugins, installed
from .problems.base import Problem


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
    message, backends = f"no plugin reads {kind}", plugins.backends()
    if known := [form for one in backends if not one.error for form in formats(one, "READS")]:
        message += f". Those installed read {', '.join(known)}"
    for plugin in backends:
        if plugin.error and file_format(what) in formats(plugin, "READS"):
            message += f"\n{plugin.complaint}"
    raise PluginError(message)


def formats(plugin: Plugin, verb: str) -> tuple[str, ...]:
    """Return a plugin's `SECATEUR_READS` or `SECATEUR_WRITES`: endings, and kinds of object.

    Where the plugin cannot be imported, the tuple is looked up in its source.
    """
    name = f"SECATEUR_{verb}"
    if not plugin.error:
        return tuple(getattr(plugin.implementation, name, ()))
    for entry_point in entry_points(group=BACKENDS, name=plugin.name):
        with suppress(Exception):  # Its source may be as broken as its import.
            spec: Any = find_spec(entry_point.module)
            for line in ast.parse(spec.loader.get_source(spec.name)).body:
                if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == name:
                    return tuple(ast.literal_eval(line.value))
    return ()


def file_format(source: object) -> str:
    """Return a path's ending in lower case, looking past `.gz`; "" for anything else."""
    if not isinstance(source, Path):
        return ""
    return Path(source.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """Open a file for reading, unpacking it if its name ends in `.gz`."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None
