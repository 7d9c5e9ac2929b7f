"""A model as a function of plain tensors, which torch.export and ONNX can hold.

It takes one graph of any size. The decompositions stay outside: `flat_inputs` makes them into arrays.
"""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from zoo.graph.adjacency import Adjacency
from zoo.graph.kernels.block_diagonal import dense_matrix
from zoo.graph.kernels.sparse import CSR
from zoo.graph.operators import EDGES
from zoo.nn.model import Model
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.requirements import Requirements
from zoo.spectral.fractional import Factors
from zoo.spectral.spectrum import Spectrum

Inputs = dict[str, Tensor]
# These fields of a prepared graph are tables with a row per node.
NODE_TABLES = ("degrees", "pe", "rwse", "structure")


@dataclass(frozen=True, eq=False)
class _Entries(Adjacency):
    """A matrix as a list of entries, which is all that the kernels' plain formulas read beside its shape."""

    @classmethod
    def listed(cls, rows: Tensor, columns: Tensor, weights: Tensor, shape: tuple[int, int]) -> Self:
        of_rows, of_columns = (rows.new_empty(size + 1) for size in shape)
        return cls(CSR(of_rows, columns, weights), CSR(of_columns, rows, weights), rows)

    @classmethod
    def one_row(cls, weights: Tensor) -> Self:
        columns = torch.arange(weights.shape[0], device=weights.device)
        return cls.listed(torch.zeros_like(columns), columns, weights, (1, weights.shape[0]))

    @property
    def transposed(self) -> Adjacency:
        assert self.transpose is not None
        return _Entries(self.transpose, self.rows, self.rows.columns)


def _matrix_name(index: int) -> str:
    return f"adjacency{index}"


def _listed(name: str, matrix: Adjacency) -> Inputs:
    rows = torch.repeat_interleave(matrix.rows.offsets.diff().long())
    return {f"{name}_rows": rows, f"{name}_columns": matrix.rows.columns.long(), f"{name}_values": matrix.rows.weights}


def flat_inputs(model: Model, graph: PreparedGraph, x: Tensor, edge_features: Tensor | None) -> Inputs:
    """Return the inputs of `FlatModel` for one prepared graph."""
    signature, needs = model.signature, model.requirements()
    dtype = torch.float64 if signature.double else graph.sizes.dtype
    inputs = {"x": x.to(dtype)}
    for index, kind in enumerate(needs.normalisations):
        inputs |= _listed(_matrix_name(index), graph.adjacencies[kind])
    if edge_features is not None and graph.edge_averaging is not None:
        inputs |= {"edge_features": edge_features.to(dtype), **_listed("edges", graph.edge_averaging)}
    inputs |= {name: table for name in NODE_TABLES if (table := getattr(graph, name)) is not None}
    if graph.marked is not None and "marked" in model.head.readouts:
        inputs["marked"] = graph.sizes.new_zeros(len(x)).index_fill(0, graph.marked.rows.columns.long(), 1)
    if (spectrum := graph.spectrum) is not None:
        vectors = spectrum.basis.dense().unflatten(1, (len(spectrum.eigenvalues), spectrum.parts))
        inputs |= {"eigenvalues": spectrum.eigenvalues, "eigenvectors": vectors, "window_ends": spectrum.bounds}
    if (factors := graph.factors) is not None:
        inputs |= {"singular_values": factors.values, "right_vectors": factors.right.dense()}
        inputs |= {"left_vectors": factors.left.dense(), "typical_value": factors.typical_by_value}
    return {name: tensor.detach().clone(memory_format=torch.contiguous_format) for name, tensor in inputs.items()}


def dynamic_axes(name: str) -> tuple[int, ...]:
    """Return the axes of an input whose length depends on the graph."""
    return () if name == "typical_value" else (0, 1) if name.endswith("vectors") else (0,)


class FlatModel(nn.Module):
    """Takes the `flat_inputs` by their names, and gives the model's scores."""

    def __init__(self, model: Model, names: Iterable[str]) -> None:
        super().__init__()
        self.model, self._needs = model, model.requirements()

        def forward(**inputs: Tensor) -> Tensor:
            return self.model(self._graph(inputs), inputs["x"], inputs.get("edge_features"))

        # torch.export matches dynamic shapes to the names in the signature.
        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        vars(forward)["__signature__"] = inspect.Signature(parameters)
        self.forward = forward

    def _graph(self, inputs: Inputs) -> PreparedGraph:
        size, like = inputs["x"].shape[0], self.model.encoder.features.get_buffer("precision")

        def matrix(name: str, shape: tuple[int, int]) -> Adjacency:
            rows, columns, values = (inputs[f"{name}_{part}"] for part in ("rows", "columns", "values"))
            return _Entries.listed(rows, columns, values, shape)

        kinds, sizes = self._needs.normalisations, like.new_ones(size).sum(0, keepdim=True)
        adjacencies = {kind: matrix(_matrix_name(index), (size, size)) for index, kind in enumerate(kinds)}
        fields: dict[str, Any] = {name: inputs.get(name) for name in NODE_TABLES}
        if "edge_features" in inputs:
            shape = adjacencies[EDGES].rows.columns.shape[0], inputs["edge_features"].shape[0]
            fields |= {"num_edges": shape[1], "edge_averaging": matrix("edges", shape)}
        if "marked" in inputs:
            fields["marked"] = _Entries.one_row(inputs["marked"])
        if "eigenvalues" in inputs:
            fields["spectrum"] = _spectrum(inputs, sizes)
        if "singular_values" in inputs:
            fields["factors"] = _factors(inputs, self._needs)
        return PreparedGraph(size, size, sizes, adjacencies=adjacencies, **fields)


def _spectrum(inputs: Inputs, sizes: Tensor) -> Spectrum:
    values, vectors = inputs["eigenvalues"], inputs["eigenvectors"]
    graphs = _Entries.one_row(torch.ones_like(values))
    basis, parts = dense_matrix(vectors.flatten(1)), vectors.shape[2]
    return Spectrum(basis, parts, values, inputs["window_ends"], sizes.expand_as(values), graphs, graphs.rows.columns)


def _factors(inputs: Inputs, needs: Requirements) -> Factors:
    left, right, typical = inputs["left_vectors"], inputs["right_vectors"], inputs["typical_value"]
    assert needs.factors is not None
    coupling = dense_matrix(right.T @ left) if needs.factors.direction in ("forward", "reverse") else None
    return Factors(inputs["singular_values"], dense_matrix(left), dense_matrix(right), coupling, typical, typical)
