"""Characters that would end a name pass through HiGHS as private-use characters."""

_HIDE = {ord(mark): 0xF000 + ord(mark) for mark in " []+-*/^<>="}
_SHOW = {hidden: mark for mark, hidden in _HIDE.items()}


def hidden(name: str) -> str:
    return name.translate(_HIDE)


def as_written(text: str) -> str:
    """Undo `hidden` in a name or a message."""
    return text if text.isascii() else text.translate(_SHOW)
