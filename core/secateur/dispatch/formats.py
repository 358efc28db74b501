"""Reading and writing problems, through the plugin that knows the format."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..problems.base import Problem
from .chooser import returned
from .registry import BACKENDS, Plugin, PluginError, Plugins


def read(source: object, options: Mapping[str, Any], plugins: Plugins) -> Problem | None:
    """Load a source through the first plugin that recognises it."""
    failures = []
    for plugin in (plugin for plugin in plugins.backends() if plugin.has("load")):
        try:
            problem = plugins.hooks(plugin).secateur_load(source=source, options=options)
            if problem is not None:
                return returned(Problem, problem, plugin, "load", source)
        except Exception as error:  # One broken plugin must not hide the right one.
            failures.append(error)
    if failures:
        raise next((error for error in failures if isinstance(error, ValueError)), failures[0])
    return None


def write(problem: Problem, path: Path, plugins: Plugins) -> None:
    """Write a problem through the first plugin that knows the path's ending."""
    writers = (plugins.hooks(plugin) for plugin in plugins.backends() if plugin.has("write"))
    if not any(hooks.secateur_write(problem=problem, path=path) for hooks in writers):
        raise PluginError(f"no plugin writes {path.name!r}" + advice(path, "WRITES", plugins))


def advice(source: object, verb: str, plugins: Plugins) -> str:
    """End a refusal with the formats at hand, and with the unavailable plugins that would help."""
    known = formats_at_hand(plugins, verb)
    text = f". Those installed {verb.lower()[:-1]} {', '.join(known)}" if known else ""
    for plugin in plugins.backends():
        if plugin.error and file_format(source) in formats(plugin, verb):
            text += f"\n{plugin.complaint}"
    return text


def formats_at_hand(plugins: Plugins, verb: str) -> list[str]:
    """List the `formats` of all the plugins that are available."""
    return [form for one in plugins.backends() if not one.error for form in formats(one, verb)]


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
                if isinstance(line, ast.Assign) and name in map(ast.unparse, line.targets):
                    return tuple(ast.literal_eval(line.value))
    return ()


def file_format(source: object) -> str:
    """Return a path's ending in lower case, looking past `.gz`; "" for anything else."""
    if not isinstance(source, Path):
        return ""
    return Path(source.name.lower().removesuffix(".gz")).suffix
