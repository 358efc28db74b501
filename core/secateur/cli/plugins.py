"""List the installed plugins, and why any of them is unavailable."""

import argparse
import warnings

from ..dispatch.formats import formats
from ..dispatch.registry import PluginWarning, installed


def configure(parser: argparse.ArgumentParser) -> None:
    """This command takes no arguments."""


def run(options: argparse.Namespace) -> None:
    with warnings.catch_warnings(action="ignore", category=PluginWarning):  # The list says it.
        plugins = [*installed().backends(), *installed().wrappers()]
    width = max((len(plugin.name) for plugin in plugins), default=0)
    for plugin in plugins:
        if plugin.error:
            summary = f"unavailable: {plugin.error}"
            summary += f" (try: {plugin.remedy})" if plugin.remedy else ""
        else:
            summary = ", ".join(sorted(hook.removeprefix("secateur_") for hook in plugin.hooks))
        for verb in ("READS", "WRITES"):
            if stated := formats(plugin, verb):
                summary += f"; {verb.lower()} {', '.join(stated)}"
        print(f"{plugin.name:{width}}  {plugin.version:8} {summary}")
