"""Costly values that several fits share."""

from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Same:
    """A key that is equal to another only for the very same object, such as an array."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.value is self.value


class Memo:
    """Keeps the latest values under each name, so that its memory stays bounded however many fits there are."""

    def __init__(self) -> None:
        self._entries: dict[str, list[tuple[Any, Any]]] = {}

    def get(self, name: str, key: Any, build: Callable[[], Value], keeps: int = 1) -> Value:
        """Return the value under `name` that was built for an equal `key`, or else build one. It `keeps` so many."""
        entries = self._entries.setdefault(name, [])
        place = next((place for place, entry in enumerate(entries) if entry[0] == key), None)
        if place is None:
            del entries[keeps - 1 :]  # frees the oldest value before the new one is built
        entry = (key, build()) if place is None else entries.pop(place)
        entries.insert(0, entry)
        return entry[1]

    def clear(self) -> None:
        self._entries.clear()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Send a worker process an empty memo, as the values may lie on a GPU."""
        return Memo, ()
