"""What stays with a model from one solve to the next, and what passes on to the next model."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from secateur.arrays import Floats, Mask

from .answers import Answer, imports
from .attachment import Attachment
from .following import Follower
from .options import for_backend
from .reading import Override, Reading
from .structure import Structure

#: By kind of problem, a follower and the arguments that it was made for. A loop that goes to and
#: fro between a MIP and its LP so keeps what it learned of both.
Followers = dict[tuple[bool, bool], tuple[Follower, Any]]

#: Its `followers` are those of the thread's latest solve, for a loop that keeps nothing at all.
_latest = threading.local()


class Session(Attachment):
    """One model's compiled parts and pruners."""

    def __init__(self) -> None:
        self._reading: Reading | None = None
        self._met: set[tuple[bool, bool]] = set()
        self.followers: Followers = {}

    def solve(
        self,
        model: Any,
        arguments: Mapping[str, Any],
        log: bool,
        earlier: Followers,
        override: Override | None,
    ) -> Answer:
        """Solve the model as it is now. `earlier` is from the same solver's previous solve."""
        reading, self._reading = self._reading, None
        if reading is not None and not reading.overgrown:
            with suppress(ValueError):  # The fault may lie in a part that is no longer in use.
                return self._solve(reading, arguments, log, earlier, override)
            self._reading = None
        return self._solve(Reading(model), arguments, log, earlier, override)

    def _solve(
        self,
        reading: Reading,
        arguments: Mapping[str, Any],
        log: bool,
        earlier: Followers,
        override: Override | None,
    ) -> Answer:
        model, (numbers, integer) = reading.model, reading.update(override)
        self._reading = reading
        structure = reading.selection.structure
        kind = searched, _ = b"\1" in integer.tobytes(), structure.quadratic
        wanted = arguments, log and searched
        if kind not in self._met:
            self._met.add(kind)
            self._inherit(kind, wanted, structure, earlier)
        follower, made_for = self.followers.get(kind, (None, None))
        if follower is None or made_for != wanted or not follower.structure.names:
            duals = not any(kind) and bool(imports(model).keys() - {"slack"})
            follower = _open(structure, numbers, integer, *wanted, duals)
            self.followers[kind] = follower, wanted
        _latest.followers = self.followers
        solution = follower.solve(structure, numbers, integer)
        places = reading.selection.variables, reading.constraints, reading.goal.objective
        return Answer(model, *places, solution, follower.pruner, structure, numbers, reading.awake)

    def _inherit(
        self, kind: tuple[bool, bool], wanted: Any, structure: Structure, earlier: Followers
    ) -> None:
        """Take over the solver's pruner, or else copy that of the latest solve, if it suits."""
        for source in earlier, getattr(_latest, "followers", {}):
            if kind in source and source[kind][1] == wanted and source[kind][0].suits(structure):
                taken = source.pop(kind)[0] if source is earlier else source[kind][0].fork()
                self.followers[kind] = taken, wanted
                return


def _open(
    structure: Structure,
    numbers: Mapping[str, Floats],
    integer: Mask,
    arguments: Mapping[str, Any],
    log: bool,
    duals: bool,
) -> Follower:
    arguments = dict(arguments)
    if arguments["backend"] is None and duals:
        arguments["backend"] = "highs"  # Others would solve again for the duals.
    threads = arguments.pop("threads", None)
    follower = Follower(structure, numbers, integer, arguments)
    backend = arguments["backend"] or follower.pruner.backend
    if extra := for_backend(str(backend), log, threads):
        arguments |= {"backend": backend, "options": extra | arguments["options"]}
        follower = Follower(structure, numbers, integer, arguments)
    return follower
