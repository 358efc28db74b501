"""Letting Ctrl-C stop a run. Python handles a signal only while Python code is running."""

import signal
from typing import Any

import highspy

from secateur.toolkit.interrupts import may_catch_interrupt

_Callback = highspy.cb.HighsCallbackType


class Interruptible:
    """Runs HiGHS with a callback that stops it once SIGINT has arrived."""

    def __init__(self, highs: Any, integer: bool) -> None:
        self._highs = highs
        # HiGHS holds the callback, so one that referred to `self` would never be collected.
        caught: list[int] = []
        self._caught = caught

        def poll(kind: int, message: str, news: Any, reply: Any, user_data: Any) -> None:
            reply.user_interrupt = bool(caught)

        highs.setCallback(poll, None)
        if integer:
            highs.startCallback(_Callback.kCallbackMipInterrupt)
        else:
            highs.startCallback(_Callback.kCallbackSimplexInterrupt)
            highs.startCallback(_Callback.kCallbackIpmInterrupt)

    def run(self) -> Any:
        """Run, and deliver the signal afterwards: an exception must not unwind through HiGHS."""
        if not may_catch_interrupt():
            return self._highs.run()
        handler = signal.signal(signal.SIGINT, lambda number, _: self._caught.append(number))
        try:
            return self._highs.run()
        finally:
            signal.signal(signal.SIGINT, handler)
            if self._caught:
                self._caught.clear()
                signal.raise_signal(signal.SIGINT)
