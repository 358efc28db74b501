"""What is wrong with a plugin's hooks, found when it loads and before any of them runs."""

import inspect
from collections.abc import Iterator
from typing import Any

import pluggy

from ..messages import choices

#: Goes up when hooks change in a way that breaks plugins. A plugin states the one that it was
#: written for as `SECATEUR_HOOKS`; without that, it is taken to be written for the first.
HOOKS_VERSION = 1


def faults(implementation: Any, manager: pluggy.PluginManager) -> Iterator[str]:
    """Describe each way in which an object's hooks depart from the manager's specifications."""
    version = getattr(implementation, "SECATEUR_HOOKS", 1)
    if version != HOOKS_VERSION:
        yield (
            f"it is written for version {version!r} of the hooks, "
            f"and this Secateur has version {HOOKS_VERSION}"
        )
        return
    known = {name: caller.spec.argnames for name, caller in vars(manager.hook).items()}
    for name in dir(implementation):
        options = manager.parse_hookimpl_opts(implementation, name)
        if options is None:
            if name.startswith("secateur_") and inspect.isroutine(getattr(implementation, name)):
                yield f"{name} lacks @secateur.hookimpl, so it would never be called"
        elif (hook := options.get("specname") or name) in known:
            wraps = options.get("wrapper") or options.get("hookwrapper")
            for fault in _signature_faults(getattr(implementation, name), known[hook], bool(wraps)):
                yield f"{hook} {fault}"
        elif not options.get("optionalhook"):
            yield f"there is no hook {hook!r}: {choices(hook, known)}"


def _signature_faults(function: Any, arguments: tuple[str, ...], wraps: bool) -> Iterator[str]:
    if inspect.iscoroutinefunction(function):
        yield "must not be async"
    elif inspect.isgeneratorfunction(function) and not wraps:
        yield "yields, so it must return instead or be marked wrapper=True"
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind > parameter.POSITIONAL_OR_KEYWORD:
            yield f"must take {name!r} as a plain argument: not after *, nor with * or **"
        elif name == "self":
            yield "takes 'self': the plugin must be an instance or a module, not a class"
        elif name not in arguments:
            yield f"has no argument {name!r}: {choices(name, arguments)}"
        elif parameter.default is not parameter.empty:
            # pluggy 1.6 would pass the default in place of the caller's value.
            yield f"must not give its argument {name!r} a default"
