"""A table's column of features: numbers, dates or categories, any of them with gaps."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, nan
from typing import Any

from . import dates

#: A column keeps at most this many categories, its commonest.
MOST_CATEGORIES = 100
#: The code of any other category.
OTHER = -1.0

_GAPS = frozenset({"", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "none", "null"})
_FLAGS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_LIKE_A_NUMBER = re.compile(r"[-+\u2212$€£\s]*[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?[%$€£\s]*")


@dataclass(frozen=True)
class Column:
    """How to read each cell as one number: itself, days since 1970, or a category's position.

    A gap is NaN, and True and False are 1 and 0.

    Attributes:
        kind: "number", "date" or "category".
        order: Where dates have their day, if that is known.
    """

    name: str
    kind: str = "number"
    categories: tuple[str, ...] = ()
    order: str | None = None

    @classmethod
    def infer(cls, name: str, cells: Iterable[Any], categorical: bool = False) -> "Column":
        """Go by most of the cells, so that a slip among numbers or dates is an error later."""
        counts = Counter(text for text in map(key, cells) if text not in _GAPS)

        def mostly(test: Callable[[str], Any]) -> bool:
            some = list(counts)[:: len(counts) // 500 + 1]
            return 2 * sum(counts[t] for t in some if test(t)) > sum(counts[t] for t in some)

        if not categorical:
            if mostly(dates.is_date):
                return cls(name, "date", order=dates.order_shown(counts))
            if counts.keys() <= _FLAGS.keys() or mostly(_LIKE_A_NUMBER.fullmatch):
                return cls(name)
        common = [text for text, count in counts.most_common(MOST_CATEGORIES) if count > 1]
        return cls(name, "category", tuple(sorted(common)))

    @cached_property
    def _codes(self) -> dict[str, float]:
        return {category: float(code) for code, category in enumerate(self.categories)}

    def read(self, cell: Any, number: Callable[[Any], float] | None = None) -> float:
        """Return a cell's number, or raise a ValueError. `number` reads those written as text."""
        if (text := key(cell)) in _GAPS:
            return nan
        if self.kind == "category":
            return self._codes.get(text, OTHER)
        if self.kind == "date":
            return dates.days(str(cell).strip(), self.order)
        if text in _FLAGS:
            return _FLAGS[text]
        if not isfinite(value := (number or _number)(cell)):
            raise ValueError(f"{cell!r} is not finite")
        return value


def key(cell: Any) -> str:
    """Spell a cell without regard to letter case, outer spaces, or the type of a whole number."""
    text = unicodedata.normalize("NFC", str(cell)).strip().casefold()
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        raise ValueError(f"{cell!r} is not a number") from None
