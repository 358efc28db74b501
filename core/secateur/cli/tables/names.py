"""The headings that mean something, and how loosely a table may spell them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

#: What some headings begin with, and what lists them with their meanings.
Family = tuple[str, Callable[[], Mapping[str, Any]]]

_PUNCTUATION = str.maketrans("[", ":", "]_")  # So "Row upper[d]" is "row_upper:d".


class Names:
    """Matches a heading exactly if it can, else without regard to letter case and spacing.

    A large model has far more names than a table uses, so a family is listed only once a heading
    begins as its names do. Where two names are spelt alike, the later one's meaning counts.

    Attributes:
        meanings: The meaning of each name that `matches` has returned.
    """

    def __init__(self, families: Iterable[Family]) -> None:
        self._families = [(squeezed(prefix), listing) for prefix, listing in families]
        self._listed: dict[int, Mapping[str, Any]] = {}
        self.meanings: dict[str, Any] = {}
        self._alike: dict[str, list[str]] | None = None
        self._list("")

    @classmethod
    def of(cls, names: Iterable[str]) -> "Names":
        """Return names that have no further meaning."""
        return cls([("", lambda: dict.fromkeys(names))])

    def everything(self) -> dict[str, Any]:
        """Return every name with its meaning."""
        self._list(None)
        return self.meanings

    def matches(self, heading: str) -> list[str]:
        """Return the names that a heading may stand for."""
        if heading in self.meanings:
            return [heading]
        bare = heading.removeprefix("'")
        key = squeezed(bare)
        self._list(key)
        if bare in self.meanings:
            return [bare]
        if self._alike is None:
            self._alike = defaultdict(list)
            for name, alike in zip(self.meanings, _all_squeezed(self.meanings), strict=True):
                self._alike[alike].append(name)
        found = self._alike.get(key, []) if bare else []
        return [name for name in found if name == "".join(bare.split())] or found

    def _list(self, key: str | None) -> None:
        """List the families that a squeezed heading could belong to; for None, all."""
        wanted = {
            index: listing()
            for index, (prefix, listing) in enumerate(self._families)
            if index not in self._listed and (key is None or key.startswith(prefix))
        }
        if wanted:
            self._listed |= wanted
            self.meanings, self._alike = {}, None
            for index in sorted(self._listed):
                self.meanings |= self._listed[index]


def squeezed(name: str) -> str:
    """Return what is left of a name without its letter case, spaces and underscores."""
    return "".join(name.translate(_PUNCTUATION).split()).casefold()


def _all_squeezed(names: Mapping[str, Any]) -> Iterable[str]:
    together = squeezed("\0".join(names)).split("\0")
    return together if len(together) == len(names) else map(squeezed, names)
