"""What a task gives a model and wants from it: all that models and datasets know of each other."""

from typing import Literal, Self

from pydantic import model_validator

from zoo.utils.options import Count, Natural, Options


class Signature(Options):
    in_dim: Count
    """Columns of the node features, categorical ones included."""
    out_dim: Count
    """Classes or targets; for links, the width of the embeddings whose dot products are the scores."""
    level: Literal["node", "graph", "edge", "link"] = "node"
    categories: tuple[Count, ...] = ()
    """Vocabulary sizes of the leading columns, which hold category numbers."""
    edge_dim: Natural = 0
    edge_categories: tuple[Count, ...] = ()
    slots: Natural = 0
    """Where nodes have several types, the most relations that one type has. Each direction counts."""
    label_paths: Natural = 1
    """The paths along which known labels spread."""
    summaries: Natural = 0
    """The groups of each node's edges that are summarised: all, the incoming and the outgoing, or one per slot."""
    config_dim: Natural = 0
    """Features of a configuration, where each graph is scored under several."""
    row_dim: Natural = 0
    """Features of a row, where the model scores rows from the states of their nodes: edges, or nodes in time."""
    marked: bool = False
    """Whether graphs carry ``ndata["marked"]``: the queried node, or the configurable ones."""
    signed: bool = False
    """Whether outputs are signed values (regression, several labels, ranking) and not one score per class."""
    any_units: bool = False
    """Whether outputs are scaled to the mean and the deviation of the training targets."""
    double: bool = False
    """Whether features and targets are scaled in double precision, which keeps the digits beside a large offset."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.categories) > self.in_dim or len(self.edge_categories) > self.edge_dim:
            raise ValueError("There are more vocabulary sizes than feature columns; raise in_dim or edge_dim.")
        return self
