"""Settings of Stable-ChebNet, beside those of `zoo.nn.options.GNNOptions`."""

from typing import Annotated

from pydantic import Field

from zoo.nn.options import GNNOptions
from zoo.utils.options import NonNegative, Positive


class ChebOptions(GNNOptions):
    order: Annotated[int, Field(ge=2)] = 4
    """Chebyshev terms K per layer, which reaches K − 1 hops."""
    epsilon: Positive = 0.45
    """The Euler step ε."""
    gamma: NonNegative = 0.1
    """The damping γ. With many layers it can amplify some frequencies; lower it if training diverges."""

    def modes(self) -> tuple[str, ...]:
        return "full", "batch", "partition"  # a sample has one hop per layer
