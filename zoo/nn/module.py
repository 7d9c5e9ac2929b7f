"""The base of modules that read a graph."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from zoo.graph.foreign import as_dgl
from zoo.graph.kernels.modes import untransformed
from zoo.graph.packed import PackedGraphs, check_homogeneous
from zoo.nn.prepared.edge_scaling import EdgeScaling
from zoo.nn.prepared.edge_weights import prepare_with_gradient
from zoo.nn.prepared.graph import PreparedGraph, check_pairs_fit
from zoo.nn.prepared.preprocessing import Preprocessed, summarised_values
from zoo.nn.prepared.requirements import Requirements
from zoo.nn.prepared.stored import GraphResults
from zoo.spectral.per_graph import Placement
from zoo.utils.cache import Memo, Same, digest

if TYPE_CHECKING:
    from zoo.nn.transform import Transform


class GraphModule(nn.Module):
    """A module that says what it needs of a graph, and prepares graphs for itself."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        module = super().__new__(cls)
        vars(module)["_arguments"] = arguments, keywords  # from which `reset_parameters` draws new weights
        return module

    def require(self, needs: Requirements) -> Requirements:
        """`needs` with this module's own added. Its children add theirs."""
        return needs

    def requirements(self, scales_edges: bool = False) -> Requirements:
        needs = Requirements(scales_edges=scales_edges)
        for module in self.modules():
            needs = module.require(needs) if isinstance(module, GraphModule) else needs
        return needs

    @property
    def transform(self) -> "Transform":
        """A DGL transform, which stores what this module needs of a graph as that graph's node and edge data."""
        from zoo.nn.transform import Transform  # imports DGL

        return Transform(self.requirements(), Placement.of(self).dtype, self._takes_blocks())

    def prepare(self, graph: Any, num_nodes: int | None = None, batch: Tensor | None = None) -> Any:
        """Make the operators and spectra of a graph on this module's device, once for any number of calls.

        It is a DGL graph or batch, a PyG ``Data`` or ``Batch``, or an ``edge_index``. That last one may come with the
        `num_nodes`, and if it holds several graphs, needs each node's graph in `batch`.
        """
        if isinstance(graph, PreparedGraph):
            return graph
        needs = self.requirements()
        return self._prepare(as_dgl(graph, num_nodes, batch, may_sort=not needs.edge_features), needs)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw all weights anew, as at the start. The scaling of features stays as it was fitted."""
        self._reset_children(self)
        own = dict(self.named_parameters(remove_duplicate=False))
        for name, fresh in self._rebuilt().named_parameters(remove_duplicate=False):
            if name in own and not nn.parameter.is_lazy(fresh):
                own[name].copy_(fresh)
        self._memo.clear()

    def _reset_children(self, parent: nn.Module) -> None:
        """Reset running statistics, and the modules that were passed in, which a rebuilt module would share."""
        for child in parent.children():
            if hasattr(child, "reset_parameters") and not isinstance(child, GraphModule):
                child.reset_parameters()  # type: ignore[operator]
            elif isinstance(child, GraphModule) and any(child is given for given in self._given()):
                child.reset_parameters()
            else:
                self._reset_children(child)

    def _given(self) -> list[Any]:
        return [*self._arguments[0], *self._arguments[1].values()]

    def _rebuilt(self) -> nn.Module:
        return type(self)(*self._arguments[0], **self._arguments[1])

    def _takes_blocks(self) -> bool:
        return True

    @cached_property
    def _memo(self) -> Memo:
        """What was made for the last graphs. A copy or a pickle of the module starts without it."""
        return Memo()

    def _prepare(self, graph: Any, needs: Requirements, eweight: Tensor | None = None) -> PreparedGraph:
        """Prepare a homogeneous DGL graph, unless it has the same edges as one of the last two."""
        placement = Placement.of(self)
        weights = getattr(graph, "edata", {}).get("weight")
        if isinstance(weights, Tensor) and weights.requires_grad and torch.is_grad_enabled():
            return self._scaled(prepare_with_gradient(graph, needs, placement), graph, needs, eweight)
        with untransformed():
            check_homogeneous(graph)
            if needs.all_pairs:
                sizes = graph.batch_num_nodes().cpu().numpy()
                check_pairs_fit(sizes, len(sizes), needs.pair_bytes * self.training, placement.device)

            def build() -> PreparedGraph:
                data = preprocess(graph, needs, placement)
                return data.batch(np.arange(len(data.graphs))).to(placement.device)

            prepared = self._memo.get("prepared", graph_key(graph, needs, placement), build, keeps=2)
        return self._scaled(prepared, graph, needs, eweight)

    def _scaled(
        self, prepared: PreparedGraph, graph: Any, needs: Requirements, eweight: Tensor | None
    ) -> PreparedGraph:
        """Multiply the message of each edge of the DGL `graph` by its `eweight`."""
        if eweight is None:
            return prepared

        def build() -> EdgeScaling:
            sources, targets = (end.cpu().numpy() for end in graph.edges())
            weights = (
                graph.edata["weight"].detach().cpu().double().flatten().numpy() if "weight" in graph.edata else None
            )
            return EdgeScaling(prepared, needs, (sources, targets), weights)

        with untransformed():
            scaling = self._memo.get("scaling", Same(prepared), build)
        return scaling(eweight)


def preprocess(graph: Any, needs: Requirements, placement: Placement) -> Preprocessed:
    """Read a DGL graph. It is decomposed only if neither its node data nor the recent graphs have the result."""
    graphs = PackedGraphs.from_dgl(graph)
    placement = replace(placement, known=GraphResults(graphs, graph.ndata))
    return Preprocessed(graphs, needs, placement, summarised_values(graph, needs))


def graph_key(graph: Any, needs: Requirements, placement: Placement) -> tuple[Any, ...]:
    """Return all that decides the prepared form of a DGL graph."""
    fields = graph.edata.get("weight"), graph.ndata.get("marked"), graph.edata.get("feat") if needs.summaries else None
    tensors = *graph.edges(), graph.batch_num_nodes(), graph.batch_num_edges()
    arrays = [tensor.cpu().numpy() for tensor in tensors]
    arrays += [field if field is None else field.detach().cpu().double().numpy() for field in fields]
    return digest(*arrays), needs, placement, torch.is_inference_mode_enabled()
