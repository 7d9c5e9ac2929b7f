"""The numbers behind the pictures."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csgraph
from torch import Tensor

from zoo.datasets.dataset import Dataset
from zoo.graph.packed import PackedGraphs
from zoo.models.flode.model import FlodeModel
from zoo.models.s2gnn.eigenvalues import EigenvalueEncoder, rescaled
from zoo.models.s2gnn.filter import GatedFilter, SpectralLayer
from zoo.models.s2gnn.model import S2GNN
from zoo.models.s2gnn.options import SpectralOptions
from zoo.nn.model import Model
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.preprocessing import ONLY_GRAPH, Preprocessed
from zoo.spectral.eigen import decompose, whole_count
from zoo.spectral.fractional import Factors
from zoo.spectral.laplacian import Laplacian
from zoo.spectral.per_graph import Placement
from zoo.spectral.singular import normalised_adjacency
from zoo.spectral.spectrum import Spectrum
from zoo.utils.errors import ZooError
from zoo.utils.paths import cache_folder

GRID_POINTS = 400
# The norm of a Jacobian is estimated from its products with this many random vectors.
PROBES = 16
NO_FILTERS = "This picture needs a model with spectral layers, such as s2gcn."


@dataclass(frozen=True, eq=False)
class Subject:
    """A trained model on one graph of a dataset."""

    model: Model
    dataset: Dataset
    number: int

    @cached_property
    def graphs(self) -> PackedGraphs:
        if not 0 <= self.number < len(self.dataset):
            raise ZooError(f"There is no graph {self.number}: the data has the graphs 0 to {len(self.dataset) - 1}.")
        return self.dataset.graphs.take(np.array([self.number]))

    @cached_property
    def prepared(self) -> PreparedGraph:
        edges = self.dataset.inputs(np.array([self.number])).get("edge_features")
        needs, placement = self.model.requirements(), Placement.of(self.model, cache_folder())
        return Preprocessed(self.graphs, needs, placement, None if edges is None else edges.numpy()).batch(ONLY_GRAPH)

    @property
    def inputs(self) -> dict[str, Tensor]:
        if self.model.signature.config_dim:
            raise ZooError("This picture needs a model of nodes or graphs, not one that ranks configurations.")
        return self.dataset.inputs(np.array([self.number]))

    @property
    def node_names(self) -> list[str]:
        """A user's own ids, or else the nodes' numbers in their graph."""
        ids = self.dataset.ids()["id"]
        if self.dataset.task.level != "node" or ids.dtype != object:
            return [str(number) for number in range(self.graphs.num_nodes)]
        return list(ids[self.dataset.graphs.node_rows(np.array([self.number]))])

    @property
    def spectrum(self) -> Spectrum:
        if self.prepared.spectrum is None:
            raise ZooError(NO_FILTERS)
        return self.prepared.spectrum

    @property
    def spectral_options(self) -> SpectralOptions:
        return filter_banks(self.model)[0].encoder.options

    @property
    def factors(self) -> Factors:
        if self.prepared.factors is None:
            raise ZooError("This model has rank 0, and so no singular values to show.")
        return self.prepared.factors

    def flode(self) -> FlodeModel:
        if not isinstance(self.model, FlodeModel):
            raise ZooError("This picture needs a FLODE model.")
        return self.model


class FilterBank(NamedTuple):
    name: str
    encoder: EigenvalueEncoder
    layer: GatedFilter


def filter_banks(model: Model) -> list[FilterBank]:
    """List the spectral layers of an S²GNN, and the `SpectralLayer`s of any other network."""
    banks = [
        FilterBank(name, m.eigenvalues, m.core)
        for name, m in model.body.named_modules()
        if isinstance(m, SpectralLayer)
    ]
    if isinstance(model.body, S2GNN):
        layers: list[Any] = [block.spectral for block in model.body.blocks]
        banks += [FilterBank(f"block {n}", model.body.eigenvalues, layer) for n, layer in enumerate(layers, 1) if layer]
    if not banks:
        raise ZooError(NO_FILTERS)
    return banks


@torch.no_grad()
def gains(bank: FilterBank, spectrum: Spectrum) -> np.ndarray:
    """Return [eigenpairs, channels]: the filters' values, window included."""
    encoded = bank.encoder(spectrum)
    return (bank.layer.response(encoded.features) * encoded.window[:, None]).numpy()


class Filters(NamedTuple):
    frequencies: np.ndarray
    gains: np.ndarray
    """[frequencies, channels], window included."""
    present: np.ndarray
    """The graph's own frequencies."""


def filters(subject: Subject) -> dict[str, Filters]:
    """Evaluate each spectral layer's filters."""
    banks = filter_banks(subject.model)
    if not len(subject.spectrum.eigenvalues):
        raise ZooError("This graph keeps no eigenpair. Choose another --graph.")
    return {bank.name: _evaluated(bank, subject.spectrum) for bank in banks}


def _evaluated(bank: FilterBank, spectrum: Spectrum) -> Filters:
    """A Gaussian filter is defined between the eigenvalues too, and an attention filter is not."""
    options = bank.encoder.options
    present = rescaled(spectrum.eigenvalues, spectrum.sizes, spectrum.bounds, options.rescale)
    if options.filter == "gaussian":
        end = min(float(spectrum.bounds[0]), 2.0, 1.05 * options.useful_below())
        start = -end if isinstance(options.band, float) else 0.0
        # An arccos stretches the low end, where squares set the points closer.
        grid = start + (end - start) * torch.linspace(0, 1, GRID_POINTS) ** (1 + options.rescale.endswith("acos"))
        alike = {name: getattr(spectrum, name)[:1].expand(GRID_POINTS) for name in ("bounds", "sizes")}
        spectrum = replace(spectrum, eigenvalues=grid, **alike)
    frequencies = rescaled(spectrum.eigenvalues, spectrum.sizes, spectrum.bounds, options.rescale)
    return Filters(frequencies.numpy(), gains(bank, spectrum), present.numpy())


def spectrum(subject: Subject) -> tuple[np.ndarray, int]:
    """Return how far 2k eigenvalues are from the band's centre, on the filter's axis, and how many are kept."""
    options, graphs, kept = subject.spectral_options, subject.graphs, subject.spectrum
    wider = options.spectrum_options().model_copy(update={"k": 2 * options.k, "whole_eigenspaces": False})
    if len(Laplacian.of(graphs.matrix(), graphs.symmetric, 0).components()) > options.k:
        has_fallen_back = decompose(graphs.matrix(), graphs.symmetric, options.spectrum_options()).fell_back
        wider = wider.model_copy(update={"largest_component": options.largest_component or has_fallen_back})
    values = decompose(graphs.matrix(), graphs.symmetric, wider.model_copy(update={"tolerance": 1e-2})).values
    distances = np.sort(np.abs(values - options.centre))
    count = whole_count(distances, options.k) if options.whole_eigenspaces else min(options.k, len(distances))
    bound = kept.bounds[0] if len(kept.bounds) else torch.tensor(2.0)
    return rescaled(torch.from_numpy(distances), torch.tensor(graphs.num_nodes), bound, options.rescale).numpy(), count


def explained_variance(subject: Subject) -> np.ndarray:
    """Return the share of ‖L‖² in the largest 1, 2, … singular values, up to the model's rank."""
    ode, graphs = subject.flode().body.ode, subject.graphs
    operator = normalised_adjacency(graphs.matrix(), graphs.symmetric, ode.direction, ode.options.self_loops)[0]
    if not operator.nnz:
        raise ZooError("This graph has no edges, so there is no variance to explain.")
    squares = np.sort(np.square(subject.factors.values.double().numpy()))[::-1]
    return squares.cumsum() / np.square(operator.data).sum()


class Influence(NamedTuple):
    node: str
    hops: np.ndarray
    sizes: np.ndarray
    """For each node that a path joins to `node`: the norm of the derivative of its final state by that one's first."""


def influence(subject: Subject, name: str | None) -> Influence:
    model, matrix, names = subject.model, subject.graphs.matrix(), subject.node_names

    def hops_from(node: int) -> np.ndarray:
        return csgraph.shortest_path(matrix, directed=False, unweighted=True, indices=node)

    if name is None:
        from_hub = hops_from(int(np.diff(matrix.indptr).argmax()))
        node = int(np.where(np.isfinite(from_hub), from_hub, -1).argmax())
    elif name in names:
        node = names.index(name)
    else:
        raise ZooError(f"The graph has no node {name}. Its nodes have ids such as {names[0]}.")
    seen: list[Tensor] = []
    with (
        model.encoder.features.register_forward_hook(lambda *call: seen.append(call[2].requires_grad_())),
        model.body.register_forward_hook(
            lambda *call: seen.append(call[2] if isinstance(call[2], Tensor) else call[2][0])
        ),
    ):
        model(subject.prepared, **subject.inputs)
    first, final = seen[0], seen[1][node]
    probes = torch.randn(PROBES, len(final), generator=torch.Generator().manual_seed(0))
    squares = sum(
        torch.autograd.grad(final, first, probe, retain_graph=True)[0].double().square().sum(1) for probe in probes
    )
    hops = hops_from(node)
    joined = np.isfinite(hops)
    return Influence(names[node], hops[joined].astype(int), np.sqrt(np.asarray(squares)[joined] / PROBES))
