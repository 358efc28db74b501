"""Which plugin takes a problem, and in what form."""

import inspect
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ..contracts.offer import Offer, Settings
from ..problems.base import Problem
from .function import FunctionBackend
from .registry import Plugin, PluginError, Plugins, checked

#: Stands for the offer of a plugin without an open hook, which declines only by not solving.
SILENT = Offer(0, "it has a solve hook and makes no offers")


def candidates(backend: Any, settings: Settings, plugins: Plugins) -> tuple[list[Plugin], Settings]:
    """Return the plugins that a user's `backend=` allows, and the settings to open them with."""
    settings = replace(settings, plugins=plugins)
    if backend is None:
        return plugins.backends(), settings
    if isinstance(backend, str):
        name, _, variant = backend.partition(":")
        if (plugin := plugins.get(name)).error:
            raise PluginError(plugin.complaint)
        return [plugin], replace(settings, variant=variant)
    if inspect.isroutine(backend) or isinstance(backend, partial):
        backend = FunctionBackend(backend)
    return [checked(getattr(backend, "__name__", type(backend).__name__), backend)], settings


def ranked(
    problem: Problem, among: list[Plugin], settings: Settings, named: bool
) -> Iterator[tuple[Plugin, Problem, Offer]]:
    """Yield the offers, best first: for the problem, for its linear form, and last the silent."""
    forms = []
    for form in _forms(problem):
        forms.append(form)
        offers = []
        for plugin in among:
            try:
                offer = ask(plugin, settings.plugins.hooks(plugin), form, settings)
            except Exception as error:
                if named:
                    raise
                warnings.warn(f"backend {plugin.name!r} was skipped: {error!r}", stacklevel=4)
            else:
                if offer is not None and offer is not SILENT:
                    offers.append((plugin, form, offer))
        yield from sorted(offers, key=lambda choice: -choice[2].score)
    yield from ((p, form, SILENT) for form in forms for p in among if not p.has("open"))


def ask(plugin: Plugin, hooks: Any, problem: Problem, settings: Settings) -> Offer | None:
    """Return one plugin's offer for a problem as it is."""
    if not plugin.has("open"):
        return SILENT
    offer = hooks.secateur_open(problem=problem, settings=settings)
    return None if offer is None else returned(Offer, offer, plugin, "open", problem)


def returned(kind: type, result: Any, plugin: Plugin, job: str, problem: object) -> Any:
    """Pass on a hook's result, or raise PluginError if it is of the wrong type."""
    if not isinstance(result, kind):
        article = "an" if kind.__name__[0] in "AEIOU" else "a"
        raise PluginError(
            f"secateur_{job} of backend {plugin.name!r} returned {result!r} "
            f"for {problem!r}, not {article} {kind.__name__}"
        )
    return result


def _forms(problem: Problem) -> Iterator[Problem]:
    yield problem
    if (linear := problem.as_linear()) is not None:
        yield linear
