"""Integrated gradients (Sundararajan et al. 2017) of one output of a network, with the spectrum held fixed.

There are two integrals. One fades in every node's features, from a scaled value of 0 in each numeric column and the
graph's commonest category in the others. The other fades in every edge's message. Each adds up to its change.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from captum.attr import IntegratedGradients
from torch import Tensor

from zoo.nn.model import Model
from zoo.nn.prepared.edge_scaling import EdgeScaling
from zoo.nn.prepared.preprocessing import ONLY_GRAPH, Preprocessed
from zoo.utils.console import warn

# The points of the Gauss-Legendre rule double until the sum is this close to the change of the output.
FEWEST_POINTS, MOST_POINTS = 16, 1024
TOLERANCE = 0.01


class Integral(NamedTuple):
    attributions: np.ndarray
    start: float
    """The output with all gates at 0."""


def integrate(output: Callable[[Tensor], Tensor], gates: Tensor, what: str) -> Integral:
    """Attribute ``output(gates) − output(0)`` to each of the `gates`, which are ones. `what` names them."""
    with torch.no_grad():
        start, end = float(output(0 * gates)), float(output(gates))
    if not gates.numel():
        return Integral(np.zeros(gates.shape), start)
    # The last term keeps a gradient of 0 where the output does not depend on the gates.
    method, points = IntegratedGradients(lambda batch: (output(batch[0]) + 0 * batch.sum())[None]), FEWEST_POINTS
    while True:
        found = method.attribute(gates[None], n_steps=points, internal_batch_size=1)[0].detach().double()
        error = abs(float(found.sum()) - (end - start))
        if error <= TOLERANCE * abs(end - start) + 1e-5 * max(abs(end), 1):
            break
        if (points := 2 * points) > MOST_POINTS:
            warn(
                f"The attributions of the {what} add up to {found.sum():.4g}, and the output changes by "
                f"{end - start:.4g}. The network jumps on the way between the two, so read them as a ranking only."
            )
            break
    return Integral(found.cpu().numpy(), start)


class Attributions(NamedTuple):
    output: float
    features: Integral
    """[nodes, columns]. With known labels, these are one more column."""
    edges: Integral


def attribute(
    model: Model, data: Preprocessed, inputs: dict[str, Tensor], pick: Callable[[Tensor], Tensor]
) -> Attributions:
    """Attribute the number that `pick` takes from the model's scores on one graph.

    `data` is that graph, preprocessed for ``model.requirements(scales_edges=True)`` unless the model has no such form.
    """
    x, labels, device = inputs["x"], inputs.get("label_features"), inputs["x"].device
    graph = data.batch(ONLY_GRAPH).to(device)

    def of_features(gates: Tensor) -> Tensor:
        def add_gates(_: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
            return arguments, keywords | {"gates": gates[:, : x.shape[1]]}

        faded = inputs if labels is None else inputs | {"label_features": labels * gates[:, -1:]}
        with model.encoder.features.register_forward_pre_hook(add_gates, with_kwargs=True):
            return pick(model(graph, **faded))

    with torch.no_grad():
        output = float(pick(model(graph, **inputs)))
    ones = graph.sizes.new_ones
    features = integrate(of_features, ones(len(x), x.shape[1] + (labels is not None)), "nodes")
    if not (data.needs.scales_edges and data.needs.normalisations) or data.needs.dgl:
        return Attributions(output, features, Integral(np.zeros(0), output))
    scaling = EdgeScaling(graph, data.needs, data.graphs.edges(), data.graphs.weights)
    edges = integrate(lambda gates: pick(model(scaling(gates), **inputs)), ones(graph.num_edges), "edges")
    return Attributions(output, features, edges)
