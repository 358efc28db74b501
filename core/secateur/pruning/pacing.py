"""Cutting a batch into pieces, and choosing which of them are worth screening."""

#: Pieces grow between these sizes, so that learning keeps up.
FIRST_PIECE, LARGEST_PIECE = 16, 1024
#: Above the first size, a piece's decisions have at most this many numbers, to stay in the cache.
PIECE_NUMBERS = 2**19
#: Screening pauses while it is wasted on more than this share, for ever more pieces up to a limit.
WASTED, LONGEST_PAUSE = 0.6, 16


class Pacing:
    """Adapts to how the last screens went.

    Attributes:
        piece: How many instances to take next.
    """

    def __init__(self) -> None:
        self.piece, self._pause, self._left = FIRST_PIECE, 0, 0

    def pauses(self) -> bool:
        """Whether the next piece goes unscreened."""
        self._left -= 1
        return self._left >= 0

    def record(self, shape: tuple[int, ...], late: int, wasted: int) -> None:
        """Note a screen whose decisions have this shape.

        Args:
            late: The instances that were solved only after it, and so taught it nothing.
            wasted: Those that gained nothing from it.
        """
        count, size = shape
        if 8 * late <= count:
            most = min(LARGEST_PIECE, PIECE_NUMBERS // (size + 1))
            self.piece = max(min(2 * self.piece, most), FIRST_PIECE)
        elif 4 * late > count:
            self.piece = max(self.piece // 2, FIRST_PIECE)
        self._pause = min(2 * self._pause + 1, LONGEST_PAUSE) if wasted > WASTED * count else 0
        self._left = self._pause
