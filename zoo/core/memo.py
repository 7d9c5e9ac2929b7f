"""Costly values that several fits share."""

from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Memo:
    """Keeps the latest value under each name, so that its memory stays bounded however many fits there are."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[Any, Any]] = {}

    def get(self, name: str, key: Any, build: Callable[[], Value]) -> Value:
        """Return the value under `name` if it was built for an equal `key`, and else build and keep a new one."""
        if name not in self._entries or self._entries[name][0] != key:
            self._entries.pop(name, None)  # frees the old value before the new one is built
            self._entries[name] = key, build()
        return self._entries[name][1]

    def clear(self) -> None:
        self._entries.clear()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Send a worker process an empty memo, as the values may lie on a GPU."""
        return Memo, ()
