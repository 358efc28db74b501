"""Training on a list of problems, whose examples differ in length.

The model is wrapped so that it maps the numbers of examples to rows of one width. A short row
repeats its own entries, which keeps the level and spread of a batch; losses disregard the repeats.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...arrays import Indices
from ..engine.family import WHICH, Family
from ..engine.ragged import end_to_end, padded
from ..engine.tensors import like as tensor_like
from ..engine.tensors import to_array

#: The most numbers that the padded targets of one data set may hold.
_MOST_NUMBERS = 2 * 10**8


class Stacked(torch.nn.Module):
    """A model, with each example's features and its number of predictions.

    The model is called on one example at a time, or at once on the rows of all in a batch if
    features have a row for each prediction, and no row affects another.
    """

    def __init__(
        self, model: torch.nn.Module, features: Sequence[Any], lengths: Indices, width: int
    ) -> None:
        super().__init__()
        self.model, self._lengths, self._width = model, lengths, width
        like = next(model.parameters())
        self.features = [_as_input(f"features[{i}]", one, like) for i, one in enumerate(features)]
        self._starts = lengths.cumsum() - lengths
        self._by_rows: bool | None = None
        self.rows: torch.Tensor | None = None
        if all(map(torch.is_tensor, self.features)):
            shapes = {(one.shape[1:], one.dtype) for one in self.features}
            if len(shapes) == 1 and [o.shape[:1] for o in self.features] == [*zip(lengths)]:
                self.rows = torch.cat(self.features)
                self.features = list(self.rows.split(lengths.tolist()))

    @torch.no_grad()
    def by_rows(self) -> bool:
        """Whether the rows of several examples can be given at once."""
        if self._by_rows is None:
            self._by_rows, some = False, np.arange(min(len(self._lengths), 4))
            if self.rows is not None:
                modes = {part: part.training for part in self.model.modules()}
                self.model.eval()
                try:
                    alone = self._one_by_one(some)
                    together = self.model(self.rows[: len(alone)]).reshape(-1)
                    tolerance = 1e-4 * float(alone.std().nan_to_num()) + 1e-6 * float(
                        alone.abs().max()
                    )
                    self._by_rows = together.shape == alone.shape and bool(
                        (together - alone).abs().max() <= tolerance
                    )
                finally:
                    for part, mode in modes.items():
                        part.training = mode
        return self._by_rows

    def _one_by_one(self, examples: Indices) -> torch.Tensor:
        outputs = [self.model(self.features[example]) for example in examples.tolist()]
        return end_to_end("the model's output", outputs, self._lengths[examples])

    def forward(self, numbers: torch.Tensor) -> torch.Tensor:
        examples = numbers.cpu().numpy()
        lengths = self._lengths[examples]
        starts = lengths.cumsum() - lengths
        if self.rows is not None and self.by_rows():
            rows = (self._starts[examples] - starts).repeat(lengths) + np.arange(lengths.sum())
            flat = self.model(_take(self.rows, rows)).reshape(-1)
        else:
            flat = self._one_by_one(examples)
        return _repeated(flat, lengths, self._width)


def numbered(family: Family, *sets: Any) -> list[Any]:
    """Give each `(features, targets, known)` the places of its problems; pass anything else.

    If none states them, the sets take the problems in turn, and must then use all.
    """
    result, start = list(sets), 0
    given: dict[int, Any] = {
        at: (*one, None)[:3] for at, one in enumerate(sets) if isinstance(one, tuple | list)
    }
    stated = [WHICH in (known or {}) for _, _, known in given.values()]
    total = sum(len(features) for features, _, _ in given.values())
    if not all(stated) and (any(stated) or total != len(family.members)):
        raise ValueError(
            f"there are {total} examples and {len(family.members)} problems: list a problem for "
            "each example (training, then validation, then test), or give each set of examples "
            f"the known parameter {WHICH!r}, their places in the list"
        )
    for at, (features, targets, known) in given.items():
        own = (known or {}).get(WHICH, start + np.arange(len(features)))
        result[at] = features, targets, {**(known or {}), WHICH: family.places(own, len(features))}
        start += len(features)
    return result


def stacked(
    model: torch.nn.Module, family: Family, *sets: Any
) -> tuple[torch.nn.Module, list[Any]]:
    """Restate a model, and sets of examples, as those of one problem. Pass what is not a set."""
    result, width = numbered(family, *sets), int(family.entries.max())
    given = {at: one for at, one in enumerate(result) if isinstance(one, tuple)}
    lengths = [family.entries[known[WHICH]] for _, _, known in given.values()]
    listed, start = any(isinstance(one[0], list | tuple) for one in given.values()), 0
    if listed:
        each = [example for features, _, _ in given.values() for example in features]
        model = Stacked(model, each, np.concatenate(lengths), width)
    for (at, (features, targets, known)), own in zip(given.items(), lengths, strict=True):
        features = torch.arange(start, start := start + len(own)) if listed else features
        result[at] = features, filled("targets", targets, own, width), known
    return model, result


def as_one_problem(
    model: torch.nn.Module, features: Any, targets: Any, validation: Any
) -> tuple[torch.nn.Module, Any, Any, Any, int]:
    """Restate lists of examples for a loss of torch. Also return the rows of a mean example."""
    sets = [(features, targets), *([validation] if isinstance(validation, tuple | list) else [])]
    each, wanted = ([one for pair in sets for one in pair[part]] for part in (0, 1))
    if any(len(pair[0]) != len(pair[1]) for pair in sets):
        raise ValueError("features and targets must have the same number of examples")
    lengths, count = np.array(list(map(len, wanted))), len(features)
    whole = Stacked(model, each, lengths, int(lengths.max()))
    if whole.rows is not None and whole.by_rows():
        model = torch.nn.Sequential(model, torch.nn.Flatten(0))
        inputs, outputs = whole.rows, end_to_end("targets", wanted, lengths)
        cut = int(lengths[:count].sum())
    else:
        model, inputs, cut = whole, torch.arange(len(each)), count
        outputs = filled("targets", wanted, lengths, int(lengths.max()))
    validation = (inputs[cut:], outputs[cut:]) if len(sets) > 1 else validation
    return model, inputs[:cut], outputs[:cut], validation, round(cut / count)


def filled(name: str, values: Any, lengths: Indices, width: int) -> Any:
    """Return a row of this width for each example, in which a short one repeats its entries."""
    if values is None:
        return None
    if len(lengths) * width > _MOST_NUMBERS:
        raise ValueError(
            f"{len(lengths):,} examples, padded to the longest's {width:,} entries, pass the limit "
            f"of {_MOST_NUMBERS:,} numbers: train on problems of like size in turn"
        )
    whole = padded(name, values, lengths, width).detach().cpu()
    return whole.gather(1, torch.from_numpy(np.arange(width) % lengths[:, None]))


def _repeated(flat: torch.Tensor, lengths: Indices, width: int) -> torch.Tensor:
    places = (lengths.cumsum() - lengths)[:, None] + np.arange(width) % lengths[:, None]
    return _take(flat, places.ravel()).reshape(places.shape)


def _take(tensor: torch.Tensor, rows: Indices) -> torch.Tensor:
    return tensor.index_select(0, torch.from_numpy(rows).to(tensor.device))


def _as_input(name: str, value: Any, like: torch.Tensor) -> Any:
    """Give an array the model's type and device. Anything else, such as a graph, passes."""
    if torch.is_tensor(value) and not value.is_floating_point():
        return value.to(like.device)
    if not (isinstance(value, list | torch.Tensor) or hasattr(value, "__array__")):
        return value
    if torch.is_tensor(value) and value.layout != torch.strided:
        return value.detach().to(like)
    if not np.isfinite(array := to_array(name, value)).all():
        raise ValueError(f"{name} holds an entry that is not a number")
    return tensor_like(array, like)
