"""Caches that live on a model, and so exactly as long as it does."""

from typing import Any, Self


class Attachment:
    """Kept in a private attribute of a model. Clones and pickles of the model leave it behind."""

    @classmethod
    def on(cls, model: Any) -> Self:
        """Return the model's own instance of this class, making it on first use."""
        key = f"_secateur_{cls.__name__}"
        if model.__dict__.get(key) is None:
            model.__dict__[key] = cls()
        return model.__dict__[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()
