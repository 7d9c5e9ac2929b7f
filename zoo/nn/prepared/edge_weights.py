"""Graphs whose edge weights need a gradient. Their operators are normalised in PyTorch, by the plain formulas."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.graph.kernels.modes import untransformed
from zoo.graph.matrices import Direction
from zoo.graph.operators import EDGES_AND_LOOPS, Normalisation
from zoo.graph.packed import PackedGraphs
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.preprocessing import Preprocessed, summarised_values
from zoo.nn.prepared.requirements import Requirements
from zoo.spectral.per_graph import Placement
from zoo.utils.errors import ZooError


def prepare_with_gradient(graph: Any, needs: Requirements, placement: Placement) -> PreparedGraph:
    if needs.spectrum or needs.factors or needs.pe or needs.rwse_steps:
        raise ZooError(
            'edata["weight"] needs a gradient, but this model decomposes the graph or encodes its positions, which '
            "has none. Pass the weights detached, or use a model of message passing alone."
        )
    weights = graph.edata["weight"].flatten().to(placement.device, getattr(torch, placement.dtype))
    if len(weights) != graph.num_edges() or not (weights.isfinite() & (weights >= 0)).all():
        raise ZooError('edata["weight"] must hold one finite number per edge, none of them negative.')
    edgewise = {kind: kind._replace(edgewise=True) for kind in needs.normalisations}
    with untransformed():
        graphs = PackedGraphs.from_dgl(graph, weighted=False)
        edge_values = summarised_values(graph, needs)
        data = Preprocessed(
            graphs, replace(needs, normalisations=tuple(set(edgewise.values()))), placement, edge_values
        )
        prepared = data.batch(np.arange(len(graphs))).to(placement.device)
        sources, targets = (torch.from_numpy(end).long().to(placement.device) for end in graphs.edges())
    size = graphs.num_nodes

    def at(rows: Any, columns: Tensor, kind: Normalisation) -> Tensor:
        """Return the operator's values in these entries."""
        edges = _directed(targets, sources, weights, size, kind.direction or needs.direction)
        found_rows, found_columns, values = _normalised(*edges, size, kind)
        keys, order = (rows.long() * size + columns).sort()
        positions = order[torch.searchsorted(keys, found_rows * size + found_columns)]
        return values.new_zeros(len(keys)).index_add(0, positions, values)

    adjacencies, degrees = {}, None
    for kind, built in edgewise.items():
        matrix = prepared.adjacencies[built]
        values = at(matrix.targets, matrix.rows.columns, kind)
        adjacencies[kind] = replace(matrix, rows=replace(matrix.rows, weights=values))
        if kind == EDGES_AND_LOOPS:
            degrees = values.new_zeros(size).index_add(0, matrix.targets, values)  # type: ignore[arg-type]
    if needs.dgl:
        kind = Normalisation(self_loops="keep" if needs.dgl == "plain" else "add")
        columns, rows = prepared.dgl.edges()
        prepared.dgl.edata["weight"] = at(rows, columns, kind)
    return replace(prepared, adjacencies=adjacencies, degrees=degrees)


def _directed(
    rows: Tensor, columns: Tensor, values: Tensor, size: int, direction: Direction
) -> tuple[Tensor, Tensor, Tensor]:
    if direction in ("forward", "reverse"):
        return (rows, columns, values) if direction == "forward" else (columns, rows, values)
    if direction == "undirected":  # the mean over the directions that exist
        values = torch.where(torch.isin(columns * size + rows, rows * size + columns), values / 2, values)
    return torch.cat([rows, columns]), torch.cat([columns, rows]), values.repeat(2)


def _normalised(
    rows: Tensor, columns: Tensor, values: Tensor, size: int, kind: Normalisation
) -> tuple[Tensor, Tensor, Tensor]:
    rows, columns = (columns, rows) if kind.reverse else (rows, columns)
    if kind.self_loops == "remove":
        rows, columns, values = (part[rows != columns] for part in (rows, columns, values))
    elif kind.self_loops == "add":
        nodes = torch.arange(size, device=rows.device)
        new = nodes[~torch.isin(nodes, rows[rows == columns])]
        rows, columns, values = (
            torch.cat([rows, new]),
            torch.cat([columns, new]),
            torch.cat([values, torch.ones_like(new)]),
        )

    def inverse_degrees(ends: Tensor, power: float) -> Tensor:
        degrees = values.new_zeros(size).index_add(0, ends, values)
        return torch.where(degrees > 0, degrees, 1) ** -power

    if kind.norm == "mean":
        values = values * inverse_degrees(rows, 1)[rows]
    elif kind.norm != "none":
        out_of = inverse_degrees(columns, 0.5)
        values = values * (inverse_degrees(rows, 0.5) if kind.norm == "sym" else out_of)[rows] * out_of[columns]
    return rows, columns, values
