"""Ctrl-C during a solver's run, for backends."""

import signal
import threading


def may_catch_interrupt() -> bool:
    """Whether to catch SIGINT during a run, and raise it again once the solver has stopped.

    Only the main thread may, and only if the program has not chosen to ignore it or to die of it.
    """
    return threading.current_thread() is threading.main_thread() and callable(
        signal.getsignal(signal.SIGINT)
    )
