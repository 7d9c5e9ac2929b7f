"""S²GNN as its paper builds it: PyG's convolutions and batching, and a block-diagonal sparse V.

It copies the weights of one of our models, and covers the settings of the benchmarked recipes.
"""

import copy
import math

import torch
from torch import nn
from torch.nn import functional
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GATConv, GCNConv, global_mean_pool
from torch_geometric.utils import add_remaining_self_loops, degree

import zoo


def graph_data(model, sample):
    """One graph with its spectrum and encodings, padded to k. This is preprocessing, and is not timed."""
    options, size = model.options, sample.graph.num_nodes()
    spectrum = options.spectrum_options().model_dump()
    values, vectors = zoo.spectral.eigenpairs(sample.graph, **spectrum)
    spare = zoo.spectral.eigenpairs(sample.graph, **spectrum | {"k": options.k + 1, "whole_eigenspaces": False}).values
    prepared, padding = model.prepare(sample.graph).to("cpu"), (0, options.k - len(values))
    return Data(
        x=sample.x,
        y=sample.y,
        edge_index=torch.stack(sample.graph.edges()),
        eigenvalues=functional.pad(values.float(), padding)[None],
        real=(torch.arange(options.k) < len(values))[None],
        vectors=functional.pad(vectors.to(torch.complex64 if options.q else torch.float32), padding),
        bound=(spare[-1:] if size > options.k else 1 + values[-1:]).float(),
        pe=prepared.pe,
        rwse=prepared.rwse,
        marked=sample.graph.ndata.get("marked"),
    )


def collate(graphs, device):
    return Batch.from_data_list(graphs).to(device)


def transforms(batch):
    """V and Vᴴ without their padding; dense for a single graph."""
    if batch.num_graphs == 1:
        return batch.vectors, batch.vectors.mH
    k, real = batch.real.shape[1], batch.real[batch.batch]
    columns = (batch.batch[:, None] * k + torch.arange(k, device=real.device))[real]
    offsets = functional.pad(real.sum(1).cumsum(0), (1, 0))
    shape = batch.num_nodes, batch.real.numel()
    basis = torch.sparse_csr_tensor(offsets, columns, batch.vectors[real], shape, check_invariants=False)
    by_column = basis.to_sparse_csc()
    parts = by_column.ccol_indices(), by_column.row_indices(), torch.conj_physical(by_column.values())
    return basis, torch.sparse_csr_tensor(*parts, shape[::-1], check_invariants=False)


class Product(torch.autograd.Function):
    """With the adjoint at hand, as torch_sparse keeps it; PyTorch alone would transpose in every backward pass."""

    @staticmethod
    def forward(ctx, matrix, adjoint, x):
        ctx.adjoint = adjoint
        return matrix @ x

    @staticmethod
    def backward(ctx, gradient):
        return None, None, ctx.adjoint @ gradient


class Spectral(nn.Module):
    def __init__(self, ours, options):
        super().__init__()
        self.options, self.gates, self.filter = options, copy.deepcopy(ours.gates), copy.deepcopy(ours.filter)
        self.merge, self.net = copy.deepcopy(ours.merge), copy.deepcopy(ours.stages[0]) if ours.stages else None

    def forward(self, x, batch, basis, adjoint):
        options, values, bound = self.options, batch.eigenvalues, batch.bound[:, None]
        if options.rescale == "nacos":
            sizes = batch.ptr.diff()[:, None]
            values, bound = (torch.atan2((2 * v - v**2).sqrt(), 1 - v) * sizes / math.pi for v in (values, bound))
        centres = torch.linspace(0, options.cutoff or 2, options.gaussians, device=x.device)
        exponents = ((values[..., None] - centres) / centres[1]) ** 2 / 2
        filters = self.filter(torch.exp(-exponents.clamp_max(40)))  # subnormal numbers would slow the peer
        filters = filters[..., torch.arange(x.shape[1], device=x.device) % filters.shape[-1]] * batch.real[..., None]

        gated = [x * functional.silu(gate(x)) for gate in self.gates]
        y = (
            Product.apply(adjoint, basis, torch.complex(*gated) if options.q else gated[0]).view(filters.shape)
            * filters
        )
        if self.net is not None:
            y = torch.complex(self.net.linear(y.real), self.net.linear(y.imag))
            y = y * self.net.mix(torch.linalg.vector_norm(y, dim=1, keepdim=True)).sigmoid()
        position = values / bound.clamp_max(options.cutoff or math.inf)
        tukey = torch.where(position <= 0.5, 1, torch.sin(math.pi * position)) * (position < 1)
        y = y * (10**-position if options.window == "exp" else tukey)[..., None]
        y = Product.apply(basis, adjoint, y.flatten(0, 1))
        y = self.merge[0] * y.real + self.merge[1] * y.imag if options.q else y
        return x + functional.dropout(y, options.dropout, self.training)


class DirGCN(nn.Module):
    def __init__(self, ours, width):
        super().__init__()
        self.ahead, self.behind = (GCNConv(width, width // 2, normalize=False, bias=False) for _ in range(2))
        self.ahead.lin.load_state_dict(ours.from_successors.state_dict())
        self.behind.lin.load_state_dict(ours.from_predecessors.state_dict())
        self.bias = copy.deepcopy(ours.bias)

    def forward(self, x, edges):
        edges = add_remaining_self_loops(edges, num_nodes=len(x))[0]
        weights = (degree(edges[0], len(x))[edges[0]] * degree(edges[1], len(x))[edges[1]]).rsqrt()
        return torch.cat([self.ahead(x, edges.flip(0), weights), self.behind(x, edges, weights)], 1) + self.bias


def convolution(ours, options):
    width = options.hidden
    if options.spatial == "dirgcn":
        return DirGCN(ours, width)
    weights = {"lin.weight": ours.weight} | ({} if ours.bias is None else {"bias": ours.bias})
    if options.spatial == "gat":
        layer = GATConv(width, width // options.heads, options.heads, bias=ours.bias is not None)
        weights |= {"att_src": ours.source_attention, "att_dst": ours.target_attention}
    else:
        layer = GCNConv(width, width, bias=ours.bias is not None)
    layer.load_state_dict(weights)
    return layer


def plain(layers):
    """A copy of a stack of ours, from PyTorch's own modules."""

    def copied(layer):
        if isinstance(layer, nn.Dropout):
            return nn.Dropout(layer.p)
        if isinstance(layer, nn.BatchNorm1d):
            return nn.BatchNorm1d(layer.num_features)
        if isinstance(layer, nn.Linear):
            return nn.Linear(layer.in_features, layer.out_features, layer.bias is not None)
        return copy.deepcopy(layer)

    stack = nn.Sequential(*map(copied, layers))
    stack.load_state_dict(nn.Sequential(*layers).state_dict())
    return stack


class PeerNetwork(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.options, self.readout, encoder, blocks = (
            ours.options,
            ours.signature.level == "graph" and ours.head.readouts[0],
            ours.encoder,
            ours.body.blocks,
        )
        tables = encoder.features.table.detach().split(ours.signature.categories) if ours.signature.categories else ()
        self.tables = nn.ModuleList(nn.Embedding.from_pretrained(table.clone(), freeze=False) for table in tables)
        self.linear, self.pe = (layer and plain([layer]) for layer in (encoder.features.linear, encoder.pe))
        self.rwse = encoder.rwse and plain(encoder.rwse)
        self.convolutions = nn.ModuleList(convolution(block.spatial.convolution, self.options) for block in blocks)
        self.finishes = nn.ModuleList(plain([*block.spatial.finish, block.spatial.dropout]) for block in blocks)
        self.spectral = nn.ModuleList(block.spectral and Spectral(block.spectral, self.options) for block in blocks)
        self.head = plain(ours.head.layers)
        for layer in filter(None, self.spectral):
            layer.gates, layer.filter = nn.ModuleList(map(plain, layer.gates)), plain(layer.filter)

    def forward(self, batch):
        x = (
            self.linear(batch.x)
            if self.linear
            else sum(t(column) for t, column in zip(self.tables, batch.x.T, strict=True))
        )
        encodings = [layer(batch[key]) for key, layer in [("pe", self.pe), ("rwse", self.rwse)] if layer]
        x, (basis, adjoint) = torch.cat([x, *encodings], 1) if encodings else x, transforms(batch)
        for convolve, finish, spectral in zip(self.convolutions, self.finishes, self.spectral, strict=True):
            x = x + finish(convolve(x, batch.edge_index))
            x = spectral(x, batch, basis, adjoint) if spectral else x
        if self.readout:
            x = x[batch.marked] if self.readout == "marked" else global_mean_pool(x, batch.batch, batch.num_graphs)
        return self.head(x)
