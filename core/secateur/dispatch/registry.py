"""Finding plugins: stevedore lists them without importing, and pluggy checks and calls them."""

import importlib.util
import warnings
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from .. import hookspecs
from ..messages import choices
from .validation import faults

BACKENDS = "secateur.backends"
WRAPPERS = "secateur.wrappers"


class PluginError(ValueError):
    """No usable plugin can do what was asked."""


class PluginWarning(UserWarning):
    """An installed plugin is broken, and is left out."""


class MissingLibrary(ModuleNotFoundError):
    """Raised by `require`. Its `name` is the package to install."""


def require(module: str, package: str | None = None) -> None:
    """Mark the calling plugin unavailable unless `module` is installed, without importing it."""
    if importlib.util.find_spec(module) is None:
        raise MissingLibrary(f"No module named {module!r}", name=package or module.split(".")[0])


@dataclass(frozen=True)
class Plugin:
    """A plugin that loaded, or the reason why it did not and the command that may cure it.

    It is `broken` if that reason is anything but a library that is not installed.
    """

    name: str
    version: str = ""
    implementation: object = None
    hooks: tuple[str, ...] = ()
    callers: Any = None
    error: str = ""
    remedy: str = ""
    broken: bool = False

    def has(self, *jobs: str) -> bool:
        """Whether it implements all these hooks, named without their prefix."""
        return all(f"secateur_{job}" in self.hooks for job in jobs)

    @property
    def complaint(self) -> str:
        return f"{self.name} is unavailable: {self.error}" + (
            f" (try: {self.remedy})" if self.remedy else ""
        )


class Plugins:
    """A set of plugins. Pass one as `plugins=` to replace the installed set.

    Args:
        discover: Whether to include the installed plugins.
    """

    def __init__(self, discover: bool = True) -> None:
        self._entry_points = _discover(BACKENDS) if discover else {}
        self._backends: dict[str, Plugin] = {}
        self._wrappers = list(map(_load, _discover(WRAPPERS).values())) if discover else []
        self._reported: set[str] = set()
        self._report(self._wrappers)

    def register(self, implementation: object, name: str) -> None:
        """Add a backend from this process, under the name that `backend=` will take."""
        if ":" in name:
            raise PluginError(f"plugin {name!r}: a colon sets a variant apart, so no name has one")
        if name in self.names():
            raise PluginError(f"there is already a plugin called {name!r}")
        self._backends[name] = checked(name, implementation)

    def wrap(self, implementation: object) -> None:
        """Put pluggy wrappers (logging, timing) around the hooks of solvers made from now on."""
        self._wrappers.append(checked(f"wrapper {len(self._wrappers)}", implementation))

    def __reduce__(self) -> tuple[Any, ...]:
        own = {n: p for n, p in self._backends.items() if n not in self._entry_points}
        state = {name: plugin.implementation for name, plugin in own.items()}
        return Plugins, (bool(self._entry_points),), state

    def __setstate__(self, state: dict[str, object]) -> None:
        for name, implementation in state.items():
            self.register(implementation, name)

    def names(self) -> list[str]:
        """List the backends, without importing any."""
        return sorted(self._entry_points.keys() | self._backends.keys())

    def get(self, name: str) -> Plugin:
        """Import one backend, once. A failure is recorded in the result."""
        if name not in self._backends:
            if name not in self._entry_points:
                raise PluginError(f"unknown backend {name!r}: {choices(name, self.names())}")
            self._backends[name] = _load(self._entry_points[name])
        return self._backends[name]

    def backends(self) -> list[Plugin]:
        """Import every backend. The broken ones are included, with their reasons."""
        plugins = [self.get(name) for name in self.names()]
        self._report(plugins)
        return plugins

    def _report(self, plugins: list[Plugin]) -> None:
        """Warn, once each, of the broken plugins that would otherwise be passed over unseen."""
        for plugin in plugins:
            if plugin.broken and plugin.complaint not in self._reported:
                self._reported.add(plugin.complaint)
                warnings.warn(f"plugin {plugin.complaint}", PluginWarning, stacklevel=3)

    def wrappers(self) -> list[Plugin]:
        """List the plugins that wrap every backend's hooks."""
        return list(self._wrappers)

    def unavailable(self) -> str:
        """Describe the plugins that did not load, as lines to end an error message with."""
        return "".join(f"\n{plugin.complaint}" for plugin in self.backends() if plugin.error)

    def hooks(self, plugin: Plugin) -> Any:
        """Return pluggy's callers for one plugin's hooks, with the wrappers around them."""
        wrappers = [wrapper for wrapper in self._wrappers if not wrapper.error]
        if not wrappers:
            return plugin.callers
        manager = _manager()
        for member in (plugin, *wrappers):
            manager.register(member.implementation)
        return manager.hook


@cache
def installed() -> Plugins:
    """Return the set that is used where a caller passes none."""
    return Plugins()


def checked(name: str, implementation: object, version: str = "") -> Plugin:
    """Check an object's hooks against the specifications, or raise PluginError."""
    manager = _manager()
    if found := list(faults(implementation, manager)):
        raise PluginError(f"plugin {name!r}: {'; '.join(found)}")
    try:
        manager.register(implementation, name)
    except pluggy.PluginValidationError as error:
        raise PluginError(f"plugin {name!r}: {' '.join(str(error).split())}") from None
    hooks = tuple(caller.name for caller in manager.get_hookcallers(implementation) or ())
    if not hooks:
        raise PluginError(f"plugin {name!r} has no hook: mark them with @secateur.hookimpl")
    return Plugin(name, version, implementation, hooks, manager.hook)


def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("secateur")
    manager.add_hookspecs(hookspecs)
    return manager


def _extensions(group: str, names: list[str], known: list[EntryPoint] | None = None) -> Any:
    """Return a stevedore manager that has imported just the named plugins of a group.

    Unless the entry points are `known`, it reads those of every installed distribution, once.
    """
    from stevedore.named import NamedExtensionManager

    listed = known or list(entry_points(group=group))

    class Uncached(NamedExtensionManager):  # type: ignore[type-arg]
        # stevedore's own cache can miss a plugin that was reinstalled a moment ago.
        def list_entry_points(self) -> list[EntryPoint]:
            return listed

    return Uncached(group, names, on_load_failure_callback=_reraise)


def _reraise(manager: object, entry_point: EntryPoint, error: BaseException) -> None:
    raise error


def _discover(group: str) -> dict[str, list[EntryPoint]]:
    found: dict[str, list[EntryPoint]] = {}
    for entry_point in _extensions(group, []).list_entry_points():
        found.setdefault(entry_point.name, []).append(entry_point)
    return found


def _load(claims: list[EntryPoint]) -> Plugin:
    """Import the plugin that these entry points, all of one name, refer to."""
    name, distribution = claims[0].name, claims[0].dist
    if len({claim.value for claim in claims}) > 1:
        rivals = sorted(f"{c.dist.name} ({c.value})" if c.dist else c.value for c in claims)
        reason = f"its name is claimed by {' and '.join(rivals)}; uninstall or rename one"
        return Plugin(name, error=reason, broken=True)
    version = distribution.version if distribution else ""
    try:
        (extension,) = _extensions(claims[0].group, [name], claims[:1]).extensions
        return checked(name, extension.plugin, version)
    except ModuleNotFoundError as error:
        # Unless the plugin names the package, an index may hold a stranger's of the module's name.
        remedy = f"pip install {error.name}" if isinstance(error, MissingLibrary) else ""
        return Plugin(name, version, error=str(error), remedy=remedy)
    except PluginError as error:
        reason = str(error).removeprefix(f"plugin {name!r}: ")
        return Plugin(name, version, error=reason, broken=True)
    except (Exception, SystemExit) as error:
        remedy = ""
        if distribution and not distribution.read_text("direct_url.json"):  # From an index.
            remedy = f"pip install --upgrade {distribution.name}"
        reason = f"{type(error).__name__}: {error}"
        return Plugin(name, version, error=reason, remedy=remedy, broken=True)
