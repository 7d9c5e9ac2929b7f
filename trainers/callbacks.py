"""What may watch the training loop."""

from typing import Any

from zoo.trainers.state import State


class Callback:
    """The loop calls these methods on the first rank."""

    def on_start(self, state: State) -> None:
        """Called before the first step, also of a run that resumes."""

    def on_epoch(self, entry: dict[str, Any]) -> None:
        """Called with an epoch's entry in the history: its ``epoch``, ``loss``, ``lr`` and ``val`` scores."""

    def on_save(self, state: State) -> None:
        """Called after the state was saved."""
