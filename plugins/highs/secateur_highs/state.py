"""What a solver holds for one LP. Pruning needs Numba, so it waits until a stream repays that."""

import importlib
from functools import cached_property
from typing import TYPE_CHECKING

import secateur as sc

from .full import FullSolver

if TYPE_CHECKING:
    from .pruning import LpPruning

#: Kernels load once a process has solved this many LPs, or for this many seconds, or meets one of
#: this size.
LOAD_SOLVES, LOAD_SECONDS, LOAD_SIZE = 256, 0.5, 200_000
#: If they have yet to be compiled, they wait for this many seconds of solving, in one process or
#: in several: someone whose every run is short must gain too.
COMPILE_SECONDS = 5.0


class Kernels:
    """Whether this process has loaded the kernels, and what it has spent without them."""

    loaded, solves, seconds = False, 0.0, 0.0
    _next_look = 0.0

    @classmethod
    def load_if_due(cls, size: int, solves: float, seconds: float) -> bool:
        cls.solves, cls.seconds = cls.solves + solves, cls.seconds + seconds
        due = cls.solves >= LOAD_SOLVES or cls.seconds >= LOAD_SECONDS or size >= LOAD_SIZE
        if due and not cls.loaded and cls.seconds >= cls._next_look:
            warming = importlib.import_module(".warming", __package__)
            if (
                cls.seconds >= COMPILE_SECONDS
                or warming.compiled_before()
                or (cls._next_look and warming.postpone() * LOAD_SECONDS >= COMPILE_SECONDS)
            ):
                warming.load_kernels()
                cls.loaded = True
            cls._next_look += LOAD_SECONDS
        return cls.loaded


class LpState:
    """The warm solver for the whole LP, and the machinery that prunes it."""

    def __init__(self, problem: sc.LinearProblem, settings: sc.Settings) -> None:
        self.full = FullSolver(problem, settings)
        self.solve = self.full.solve

    @cached_property
    def pruning(self) -> "LpPruning":
        from . import is_lopsided
        from .pruning import LpPruning

        return LpPruning(self.full, is_lopsided(*self.full.lp.problem.A.shape), self.full.followed)

    def ready(self, solves: float, seconds: float) -> bool:
        """See `Offer.ready`."""
        return Kernels.load_if_due(self.full.size, solves, seconds)

    def follow(self, problem: sc.LinearProblem, change: sc.Change) -> None:
        self.full.follow(problem, change)
        self.__dict__.pop("pruning", None)
