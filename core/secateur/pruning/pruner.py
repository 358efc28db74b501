"""`sc.Pruner`: solves on the elements that have mattered, for any universe."""

import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from .. import archive
from ..contracts.memory import Memory
from ..dispatch.binding import Request
from ..dispatch.registry import installed
from ..messages import choices
from ..problems.base import Problem, checked_problem
from ..solving.solver import Solver
from . import saving
from .engine import PruningEngine
from .governor import POLICIES, Mode
from .saving import Saved
from .stats import Stats


def inverse_square_root(round_number: int) -> float:
    """The published schedule: explore in round i with probability 1 / sqrt(i)."""
    return round_number**-0.5


class Pruner(Solver):
    """A solver that learns which elements matter, and solves on those alone.

    By default each answer is checked against the whole problem and repaired if need be, so it is
    as right as a full solve's. Where pruning does not pay, the pruner solves in full.

    Args:
        problem: What to solve.
        backend: As for `Solver`.
        certify: False runs the algorithm of Alabi et al. (COLT 2019): some rounds explore with a
            full solve, and the others return the restricted answer as `unverified`.
        seed: Seeds the choice of rounds that explore under `certify=False`.
        schedule: The probability that round 1, 2, ... explores under `certify=False`.
        timed: Whether to judge by the clock if pruning pays. False judges by the work counted,
            which is cruder but makes the choice among tied optima repeatable.
        policy: "auto" prunes while that pays; "always" and "never" do as they say.
        **solver_arguments: `time_limit`, `gap`, `options`, `plugins` and `client`, as for `Solver`.
    """

    _engine: PruningEngine

    def __init__(
        self,
        problem: Problem,
        backend: Any = None,
        certify: bool = True,
        seed: int | None = None,
        *,
        schedule: Callable[[int], float] = inverse_square_root,
        timed: bool = True,
        policy: str = "auto",
        **solver_arguments: Any,
    ) -> None:
        if certify and schedule is not inverse_square_root:
            raise ValueError("schedule applies only with certify=False")
        if not certify and solver_arguments.get("client") is not None:
            raise ValueError("certify=False runs its rounds one after another, so takes no client")
        if policy not in POLICIES:
            raise ValueError(f"unknown policy {policy!r}: {choices(policy, POLICIES)}")
        if not certify and policy == "never":
            raise ValueError("certify=False always prunes, so its policy cannot be 'never'")
        self._own: dict[str, Any] = {"certify": certify, "timed": timed, "policy": policy}
        self._own |= {"schedule": schedule, "seed": seed}
        super().__init__(problem, backend, **solver_arguments)
        self._arguments |= self._own

    def _new_engine(self, problem: Problem, request: Request, time_limit: float) -> PruningEngine:
        own = dict(self._own)
        purpose = {"pruning": True, "certify": own.pop("certify"), "timed": own.pop("timed")}
        request = request._replace(settings=replace(request.settings, **purpose))
        return PruningEngine(problem, request, time_limit, **own)

    @property
    def memory(self) -> Memory:
        """What has been learned."""
        return self._engine.memory

    @memory.setter
    def memory(self, memory: Memory) -> None:
        self._engine.memory = self._engine.binding.shared.memory = memory

    @property
    def stats(self) -> Stats:
        """What is kept, how often answers needed repair, and the work and time spent."""
        return replace(
            self._engine.stats,
            kept=len(self.memory.kept),
            universe=len(self.memory.mask),
            pruning=not self._own["certify"] or self._engine.governor.mode is not Mode.PLAIN,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what has been learned to a file, for `Pruner.load`. It appears only when whole."""
        with self._lock:
            engine, named = self._engine, self._arguments["backend"] == self.backend
            random = engine.random and engine.random.bit_generator.state
            saved = Saved(engine.lesson(), self._arguments, named, engine.stats.totals(), random)
            saving.write(path, self.problem, saved)

    @classmethod
    def load(cls, path: str | os.PathLike[str], problem: Problem, **arguments: Any) -> Self:
        """Return a pruner that goes on from where the saved one was.

        The file gives `backend`, `certify`, `timed`, `time_limit` and `gap`, unless `arguments`
        do. Anything else that the saved pruner was made with must be passed again.
        """
        saved = saving.read(path, checked_problem(problem))
        settings, learned_for = saved.settings, saved.lesson.learned_for
        assert learned_for is not None
        if saved.named and learned_for[0] in (arguments.get("plugins") or installed()).names():
            settings["backend"] = learned_for[0]
        pruner = cls(problem, **settings | arguments)
        engine = pruner._engine
        if not engine.understands(learned_for) or pruner._own["certify"] != settings["certify"]:
            warnings.warn(
                f"{path} was learned by another backend or method, so the pruner starts afresh",
                stacklevel=2,
            )
            return pruner
        with archive.blaming(path):
            engine.stats.add(saved.totals)
            if engine.random is not None and "seed" not in arguments:
                engine.random.bit_generator.state = saved.random
            engine.study(saved.lesson)
        return pruner

    def fork(self) -> Self:
        """Return a new pruner with the same settings, and with what this one has learned."""
        with self._lock:
            pruner = type(self)(self.problem, **self._arguments)
            pruner._engine.study(self._engine.lesson())
        return pruner
