"""From raw features to node states."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple, Self

import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from zoo.graph.adjacency import Adjacency, aggregate
from zoo.graph.kernels.containers import TensorContainer
from zoo.graph.kernels.dense import linear
from zoo.graph.kernels.modes import transforming
from zoo.nn.basics import ACTIVATIONS, BatchNorm, Dropout, Linear, at_most_unit
from zoo.nn.extra_features import ExtraFeatures
from zoo.nn.options import GNNOptions, ModelOptions, Scaling
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.requirements import Requirements
from zoo.nn.scaling import Scaler
from zoo.utils.errors import ZooError
from zoo.utils.signature import Signature

SPARSE_DENSITY = 0.05
SPARSE_COLUMNS = 256
# Up to this many categories, a product with one-hot rows has a faster backward pass than a look-up.
SMALL_TABLE = 256
# The paper starts the scales of opcodes and configurations here, so that they stand out among the other features.
STARTING_EMPHASIS = 5.0


@dataclass(frozen=True, eq=False)
class SparseFeatures(TensorContainer):
    """Scaled bag-of-words features, whose first linear map is a sparse product."""

    matrix: Adjacency

    @classmethod
    def of(cls, x: Tensor) -> Self:
        return cls(Adjacency.of(sparse.csr_array(x.numpy()), edgewise=True))


class FeatureEncoder(nn.Module):
    """One embedding per categorical column plus a linear map of the scaled numeric ones. Width 0 only scales.

    That map also reads `appended` columns, which are the `ExtraFeatures`.
    """

    limits: Tensor
    offsets: Tensor

    def __init__(
        self,
        columns: int,
        categories: tuple[int, ...],
        width: int,
        scaling: Scaling,
        *,
        appended: int = 0,
        dropout: float = 0.0,
        emphasised: bool = False,
        double: bool = False,
    ) -> None:
        super().__init__()
        if categories and not width:
            raise ZooError("Categorical features need an encoder: set model.encoder=true.")
        self.columns, self.categorical = columns, len(categories)
        numeric = columns - len(categories)
        self.width = width or numeric + appended
        self.scaler, self.dropout, self.double_input = Scaler(scaling, numeric, double), Dropout(dropout), double
        self.linear = Linear(numeric + appended, width) if width and numeric + appended else None
        tables = [nn.init.xavier_uniform_(torch.empty(size, width)) for size in categories]
        self.table = nn.Parameter(torch.cat(tables)) if tables else None
        self.emphasis = nn.Parameter(torch.tensor(STARTING_EMPHASIS)) if emphasised and tables else None
        self.register_buffer("limits", torch.tensor(categories, dtype=torch.int64), persistent=False)
        self.register_buffer(
            "offsets", torch.tensor([0, *accumulate(categories)][:-1], dtype=torch.int64), persistent=False
        )
        self.register_buffer("precision", torch.zeros(0), persistent=False)

    def check(self, x: Tensor, name: str, rows: int, values: bool) -> None:
        """Check a table's shape, and with `values` its categories.

        That makes the host wait, so training leaves it out.
        """
        if x.shape != (rows, self.columns):
            raise ZooError(
                f"The model takes {name} of shape [{rows}, {self.columns}] on this graph, not {list(x.shape)}."
            )
        codes = x[:, : self.categorical]
        if (
            values
            and self.categorical
            and not transforming()
            and (unseen := (codes < 0) | (codes >= self.limits.to(x.device))).any()
        ):
            row, column = unseen.nonzero()[0].tolist()
            raise ZooError(
                f"Column {column} of {name} holds the category {int(codes[row, column])} in row {row}, "
                f"but the model knows the categories 0 to {int(self.limits[column]) - 1} there."
            )

    def compress(self, x: Tensor) -> Tensor | SparseFeatures:
        """Return the form of `x` that is fastest to encode again and again."""
        if self.linear is None or self.categorical or self.double_input or self.columns < SPARSE_COLUMNS:
            return x
        if self.scaler.keeps_zeros() and x.count_nonzero() < SPARSE_DENSITY * x.numel():
            return SparseFeatures.of(self.scaler(x.to(self.get_buffer("precision"))).cpu())
        return x

    def forward(
        self, x: Tensor | SparseFeatures, appended: Tensor | None = None, gates: Tensor | None = None
    ) -> Tensor:
        """`gates`, in the shape of `x`, fade each entry in: from a scaled value of 0, or the commonest category."""
        if isinstance(x, SparseFeatures):
            assert self.linear is not None
            kept = self.dropout(x.matrix.rows.weights) if self.training and self.dropout.p else None
            if appended is None:
                return aggregate(x.matrix, self.linear.weight.T, kept) + self.linear.bias
            of_words, of_appended = self.linear.weight.tensor_split([self.columns], 1)
            return aggregate(x.matrix, of_words.T, kept) + functional.linear(appended, of_appended, self.linear.bias)
        dtype = self.get_buffer("precision").dtype
        numeric = self.scaler(x[:, self.categorical :].to(torch.float64 if self.double_input else dtype))
        numeric = self.dropout(numeric.to(dtype))
        numeric = numeric if gates is None else numeric * gates[:, self.categorical :]
        if appended is not None:
            numeric = torch.cat([numeric, appended], 1)
        if self.table is None:
            return numeric if self.linear is None else self.linear(numeric)
        table = self.table if self.emphasis is None else self.emphasis * at_most_unit(self.table)
        rows = x[:, : self.categorical].long() + self.offsets
        if gates is not None:
            commonest, own = table[rows.mode(0).values], table[rows]
            embedded = torch.lerp(commonest, own, gates[:, : self.categorical, None]).sum(1)
        elif len(table) <= SMALL_TABLE and not transforming():
            embedded = linear(numeric.new_zeros(len(x), len(table)).scatter(1, rows, 1.0), table.T)
        else:
            embedded = functional.embedding(rows, table).sum(1)
        return embedded if self.linear is None else embedded + self.linear(numeric)


class ConfigEncoder(nn.Module):
    """Copies the states once per configuration and adds each configuration to the configurable nodes."""

    def __init__(self, columns: int, width: int, scaling: Scaling) -> None:
        super().__init__()
        self.scaler = Scaler(scaling, columns)
        self.emphasis = nn.Parameter(torch.full((columns,), STARTING_EMPHASIS))
        self.linear = Linear(columns, width)

    def forward(self, states: Tensor, configs: Tensor, configurable: Tensor) -> Tensor:
        encoded = self.linear(self.emphasis * self.scaler(configs.to(self.emphasis.dtype)))
        return states[:, None].expand(-1, configs.shape[1], -1).index_add(0, configurable, encoded.to(states.dtype))


class Dims(NamedTuple):
    """The sizes that a body is built for."""

    nodes: int
    """Channels of the encoded nodes."""
    edges: int
    """Channels of the encoded edges; 0 if the data has no edge features, or the body reads none."""
    outputs: int
    """Classes or targets."""
    node_types: int
    """Categories of the first feature column, or 0."""
    slots: int = 0
    """For `ByRelation`; 0 unless the nodes have several types."""


class Encoder(ExtraFeatures):
    """From raw features to [nodes, ..., width] states, and to [edges, hidden] states or None."""

    def __init__(
        self, options: ModelOptions, signature: Signature, width: int, dropout: float = 0.0, reserved: int = 0
    ) -> None:
        """Make the layers.

        Width 0 passes the scaled features on. The last `reserved` channels are left to encodings.
        """
        super().__init__(options, signature)
        self.features = FeatureEncoder(
            signature.in_dim,
            signature.categories,
            width - reserved,
            options.scaling,
            appended=self.extra_width,
            dropout=dropout,
            emphasised=signature.config_dim > 0,
            double=signature.double,
        )
        width = width or self.features.width
        node_types = signature.categories[0] if signature.categories else 0
        self.dims = Dims(width, 0, signature.out_dim, node_types, signature.slots)
        self.configs = ConfigEncoder(signature.config_dim, width, options.scaling) if signature.config_dim else None
        self.edges: FeatureEncoder | None = None

    def forward(
        self,
        graph: PreparedGraph,
        x: Tensor | SparseFeatures,
        label_features: Tensor | None = None,
        *,
        edge_features: Tensor | None = None,
        configs: Tensor | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        edges = None if self.edges is None or edge_features is None else graph.on_entries(self.edges, edge_features)
        extra = self.extra_features(graph, label_features, self.features.get_buffer("precision"))
        states = self._with_encodings(graph, self.features(x, extra))
        if self.configs is not None:
            if configs is None or graph.marked is None or len(configs) != len(graph.marked.rows.columns):
                raise ZooError(
                    "This model scores configurations: pass configs=[marked nodes, configurations, features]."
                )
            states = self.configs(states, configs, graph.marked.rows.columns.long())
        return self._finished(states), edges

    def forget_labels(self, width: int) -> None:
        """Read `width` features of other labels, with weights that start at 0. All other weights stay."""
        linear = self.features.linear
        if linear is None:
            raise ZooError("With model.label_input and no encoder, the number of classes or targets cannot change.")
        start = self.features.columns - self.features.categorical
        before, _, after = linear.weight.detach().tensor_split([start, start + self.label_width], 1)
        linear.weight = nn.Parameter(torch.cat([before, before.new_zeros(len(before), width), after], 1))
        linear.in_features, self.label_width = linear.weight.shape[1], width

    def _with_encodings(self, graph: PreparedGraph, states: Tensor) -> Tensor:
        return states

    def _finished(self, states: Tensor) -> Tensor:
        return states


class GNNEncoder(Encoder):
    """Adds the positional encodings (Eq. 5 of Geisler et al. 2024, and random walks), edge features and an MLP."""

    def __init__(self, options: GNNOptions, signature: Signature, reads_edges: bool) -> None:
        width = (options.encoder_dim or options.hidden) if options.encoder else 0
        super().__init__(options, signature, width, reserved=width and width - options.feature_dim)
        self.options, width = options, self.dims.nodes
        pe_width = options.feature_dim if options.pe == "add" else options.pe_dim
        self.pe = Linear(options.k * (2 if options.q else 1), pe_width) if options.pe != "none" else None
        self.rwse = None
        if options.rwse_dim:
            self.rwse = nn.Sequential(BatchNorm(options.rwse_steps), Linear(options.rwse_steps, options.rwse_dim))
        if reads_edges and signature.edge_dim:
            self.edges = FeatureEncoder(
                signature.edge_dim, signature.edge_categories, options.hidden, options.scaling, double=signature.double
            )
        self.mlp = nn.Sequential()
        for _ in range(options.input_layers):
            self.mlp.extend(
                [Linear(width, options.hidden), Dropout(options.dropout), ACTIVATIONS[options.activation]()]
            )
            width = options.hidden
        self.node_dropout = Dropout(options.node_dropout)
        self.dims = self.dims._replace(nodes=width, edges=options.hidden if self.edges else 0)

    def require(self, needs: Requirements) -> Requirements:
        pe, steps = self.options.spectrum_options() if self.pe else None, self.options.rwse_steps if self.rwse else 0
        return replace(
            super().require(needs),
            pe=pe,
            rwse_steps=steps,
            rwse_probes=self.options.rwse_probes,
            edge_features=self.edges is not None,
        )

    def _with_encodings(self, graph: PreparedGraph, states: Tensor) -> Tensor:
        parts = [states]
        if self.pe is not None:
            parts = [states + self.pe(graph.pe)] if self.options.pe == "add" else [states, self.pe(graph.pe)]
        if self.rwse is not None:
            parts.append(self.rwse(graph.rwse))
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    def _finished(self, states: Tensor) -> Tensor:
        states = self.mlp(states)
        if self.training and self.node_dropout.p:
            return states * self.node_dropout(states.new_ones(*states.shape[:-1], 1))
        return states
