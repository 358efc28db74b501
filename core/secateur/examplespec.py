"""The hook through which a plugin gives the conformance kit its own examples."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from .testing import Example

_hookspec = pluggy.HookspecMarker("secateur")(firstresult=True)


@_hookspec
def secateur_examples() -> "Iterable[Example] | None":
    """Return a list of small instances with known answers, for the conformance kit.

    They let it test a problem type, or a kind of file, that it has never seen. Give several
    with different answers for each problem, and find those answers without this backend.
    """
