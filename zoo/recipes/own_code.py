"""What a user passes to a run from Python beside its settings. Files keep the names, and a hash of the code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from zoo.core.errors import ZooError


@dataclass(frozen=True)
class OwnCode:
    loss: Callable[..., Any] | None = None
    metric: Callable[..., Any] | None = None
    callbacks: Sequence[Any] = ()

    def __post_init__(self) -> None:
        for role, setting in ("loss", "train.loss"), ("metric", "data.metric"):
            if not (getattr(self, role) is None or callable(getattr(self, role))):
                raise ZooError(
                    f"{role} takes a function of the outputs and the targets. A name is the setting {setting}."
                )
        if not isinstance(self.callbacks, list | tuple):
            raise ZooError("callbacks takes a list of functions or of zoo.Callback objects.")
        if any(weight.requires_grad for weight in getattr(self.loss, "parameters", tuple)()):
            raise ZooError(
                "The loss has weights of its own, which the optimiser would not train. Put them in the model."
            )

    @property
    def deciding(self) -> list[Any]:
        """The code that a run's result depends on. Callbacks only watch."""
        return [code for code in (self.loss, self.metric) if code is not None]

    @property
    def names(self) -> dict[str, str]:
        names = {role: name_of(code) for role in ("loss", "metric") if (code := getattr(self, role)) is not None}
        return names | ({"callbacks": ", ".join(map(name_of, self.callbacks))} if self.callbacks else {})


def name_of(code: Any) -> str:
    code = getattr(code, "func", code)  # of a partial function
    return getattr(code, "__name__", type(code).__name__).strip("<>")
