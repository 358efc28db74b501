"""Ctrl-C during work that must not be cut short, for backends."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

__all__ = ["held_interrupts", "may_catch_interrupt"]

#: The signals whose handlers commonly raise: Ctrl-C, a request to end, and a timeout.
_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)
]


def may_catch_interrupt() -> bool:
    """Whether to catch SIGINT during a run, and raise it again once the solver has stopped.

    Only the main thread may, and only if the program has not chosen to ignore it or to die of it.
    """
    return threading.current_thread() is threading.main_thread() and callable(
        signal.getsignal(signal.SIGINT)
    )


@contextmanager
def held_interrupts() -> Iterator[None]:
    """Let the block finish, and only then run the handler of a Ctrl-C that came during it.

    SIGTERM and SIGALRM are held too, if Python handles them. Keep the block short.
    """
    arrived: dict[int, FrameType | None] = {}

    def release(number: int, handler: Callable[..., Any]) -> None:
        signal.signal(number, handler)
        if number in arrived:
            handler(number, arrived[number])

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # Only it runs handlers.
            for number in _STOPS:
                if callable(handler := signal.getsignal(number)):
                    stack.callback(release, number, handler)
                    signal.signal(number, arrived.__setitem__)
        yield
