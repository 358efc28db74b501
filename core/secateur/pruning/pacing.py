"""Cutting a batch into pieces, and choosing which of them are worth screening."""

from math import inf

from .governor import CURIOSITY, Average

#: Pieces grow between these sizes, so that learning keeps up.
FIRST_PIECE, LARGEST_PIECE = 16, 1024
#: Above the first size, a piece's decisions have at most this many numbers, to stay in the cache.
PIECE_NUMBERS = 2**19
#: Screening pauses while it is wasted on more than this share, for ever more pieces up to a limit.
WASTED, LONGEST_PAUSE = 0.6, 16
#: What screens may lose in time before they pause too, at first and at most; in single solves.
STAKE, MAX_CREDIT = 64, 256


class Pacing:
    """Adapts to how the last screens went.

    Attributes:
        piece: How many instances to take next.
    """

    def __init__(self) -> None:
        self.piece, self._pause, self._left = FIRST_PIECE, 0, 0
        self._single, self._credit = Average(8 * FIRST_PIECE), float(STAKE)

    def pauses(self) -> bool:
        """Whether the next piece goes unscreened."""
        self._left -= 1
        return self._left >= 0

    def note_unscreened(self, seconds: float, count: int) -> None:
        """Note how long some instances took without a screen's help."""
        self._single.add(seconds / count, count)

    def record(self, shape: tuple[int, ...], late: int, wasted: int, seconds: float) -> None:
        """Note a screen whose decisions have this shape.

        Args:
            late: The instances that were solved only after it, and so taught it nothing.
            wasted: Those that gained nothing from it.
            seconds: What it took to settle the others; 0 if that is unknown or must not count.
        """
        count, size = shape
        if 8 * late <= count:
            most = min(LARGEST_PIECE, PIECE_NUMBERS // (size + 1))
            self.piece = max(min(2 * self.piece, most), FIRST_PIECE)
        elif 4 * late > count:
            self.piece = max(self.piece // 2, FIRST_PIECE)
        credit = self._credit + count - late - seconds / (self._single.mean or inf)
        self._credit = min(max(credit, 0.0), MAX_CREDIT)
        repaid = -credit / CURIOSITY / self.piece  # Pieces, after which a loss is a small share.
        longest = max(LONGEST_PAUSE * (wasted > WASTED * count), repaid)
        self._left = self._pause = min(2 * self._pause + 1, int(longest))
