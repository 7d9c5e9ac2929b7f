"""A convolution with its skip map, normalisation, activation, dropout and residual."""

from torch import Tensor, nn

from zoo.graph.operators import Neighbourhood
from zoo.nn.basics import Dropout
from zoo.nn.convolutions import Convolution, GatedGCN, Messages, Targets


class SpatialLayer(nn.Module):
    """X + Dropout(finish(Conv(X) + skip(X)))."""

    def __init__(
        self,
        convolution: Convolution,
        finish: nn.Module,
        *,
        skip: nn.Module | None,
        residual: bool,
        dropout: float,
        input_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.convolution, self.finish, self.skip, self.residual = convolution, finish, skip, residual
        self.dropout, self.input_dropout = Dropout(dropout), Dropout(input_dropout)

    def send(self, x: Tensor, degrees: Tensor | None) -> Messages:
        return self.convolution.send(self.input_dropout(x), degrees)

    def receive(
        self, hood: Neighbourhood, messages: Messages, targets: Targets, edges: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The targets' new features, and the new edge states if there are any."""
        if isinstance(self.convolution, GatedGCN):
            out, edges = self.convolution.receive_with_edges(hood, messages, targets, edges)
        else:
            out = self.convolution.receive(hood, messages, targets)
        if self.skip is not None:
            out = out + self.skip(targets.x)
        return self.dropout.added_to(targets.x if self.residual else None, self.finish(out)), edges

    def forward(self, hood: Neighbourhood, x: Tensor, edges: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        messages, count = self.send(x, hood.degrees), hood.num_targets
        degrees = None if hood.degrees is None else first(hood.degrees, count)
        targets = Targets(first(x, count), tuple(first(message, count) for message in messages), degrees)
        return self.receive(hood, messages, targets, edges)


def first(rows: Tensor, count: int) -> Tensor:
    """A slice's backward pass copies, so a whole tensor is left as it is."""
    return rows if len(rows) == count else rows[:count]
