"""Settings of GraphGPS, beside those of `zoo.nn.options.GNNOptions`."""

from typing import Self

from pydantic import model_validator

from zoo.nn.options import GNNOptions
from zoo.utils.options import Count, Rate


class GPSOptions(GNNOptions):
    heads: Count = 4
    """Attention heads."""
    attention_dropout: Rate = 0.0
    """Dropout on the attention weights. Above 0, memory grows with the square of a graph's size."""

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if not self.input_layers and (not self.encoder or self.encoder_dim not in (None, self.hidden)):
            raise ValueError("gps keeps one width throughout: leave out model.encoder and model.encoder_dim.")
        return self

    def modes(self) -> tuple[str, ...]:
        return "full", "batch"
