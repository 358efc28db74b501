"""Numba's compiled functions, made safe against Ctrl-C and folders that cannot be written."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .interrupts import held_interrupts

with held_interrupts():  # A half-imported Numba cannot be imported again.
    from numba import typeof, types
    from numba.core import caching
    from numba.core.registry import CPUDispatcher


class _ReadOnlyLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """The `__pycache__` beside the source, which may have been filled while it was writable."""

    def ensure_cache_path(self) -> None:
        pass


class _Locators(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, _ReadOnlyLocator)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """What cannot be read is compiled, and what cannot be written is kept in memory only."""

    _impl_class = _Locators

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """A compiled function.

    Python handles a signal when it next runs Python code, and Numba runs some to hand back an
    array or a named tuple, without looking for an exception. Inside a tuple that gives a
    SystemError; for a named tuple, a crash. Guards against these cost as much as a call itself,
    so a kernel takes the class that its results need.
    """

    def compile(self, signature: Any) -> Any:
        # Cut short, Numba loses the exception in a callback, or leaves its tables half filled.
        with held_interrupts():
            return super().compile(signature)

    def add_overload(self, compiled: Any) -> None:
        super().add_overload(compiled)
        results = [known.signature.return_type for known in self.overloads.values()]
        inner = [part for result in results for part in _parts(result)]
        if any(isinstance(kind, types.BaseNamedTuple) for kind in results + inner):
            self.__class__ = _Holding
        elif all(isinstance(kind, types.Number | types.Boolean) for kind in inner):
            self.__class__ = Kernel
        else:
            self.__class__ = _Unwrapping

    def is_cached(self) -> bool:
        """Whether an earlier process has left it compiled on disk."""
        with suppress(OSError, AttributeError):  # It has no cache at all.
            return bool(self._cache._cache_file._load_index())
        return False

    def postpone(self) -> int:
        """Note beside its cache that compiling was put off. Return how often any process has."""
        with (
            suppress(OSError, AttributeError),
            open(f"{self._cache.cache_path}/{self.__name__}.postponed", "ab") as tally,
        ):
            tally.write(b".")
            return tally.tell()
        return 0

    def bound(self) -> Callable[..., Any]:
        """Return a function that calls this one, compiled for the types of its first call."""
        compiled = None

        def call(*arguments: Any) -> Any:
            nonlocal compiled
            if compiled is None:
                entry = self.compile(tuple(map(typeof, arguments)))
                compiled = self if isinstance(self, _Holding) else entry
            try:
                return compiled(*arguments)
            except SystemError as error:
                raise _first_cause(error) from None

        return call


_call = CPUDispatcher.__call__


class _Unwrapping(Kernel):
    def __call__(self, *arguments: Any, **named: Any) -> Any:
        try:
            return _call(self, *arguments, **named)
        except SystemError as error:
            raise _first_cause(error) from None


class _Holding(Kernel):
    def __call__(self, *arguments: Any, **named: Any) -> Any:
        with held_interrupts():
            return _call(self, *arguments, **named)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Like `numba.njit(cache=True)`."""
    with held_interrupts():  # The first one sets Numba up.
        # A wrapper can take longer to compile than the function, and C never calls these.
        fixed = {"nopython": True, "no_cfunc_wrapper": True, "_nrt": True}
        kernel = _Holding(function, {}, fixed | options)
    with suppress(RuntimeError):  # The function has no source file.
        kernel._cache = _Cache(function)
    return kernel


def _parts(kind: Any) -> list[Any]:
    """Return the types inside a type, at any depth."""
    if isinstance(kind, types.Optional):
        inside = [kind.type]
    elif isinstance(kind, types.BaseTuple):
        inside = list(kind)
    else:
        inside = [kind.dtype] if isinstance(kind, types.List) else []
    return [part for each in inside for part in (each, *_parts(each))]


def _first_cause(error: BaseException) -> BaseException:
    while isinstance(error, SystemError) and error.__cause__:
        error = error.__cause__
    return error
