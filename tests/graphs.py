"""Small graphs and the dense formulas that tests compare with."""

import dgl
import numpy as np
import torch


def graph_of(edges, size=None, both_ways=False):
    sources, targets = torch.as_tensor(np.array(edges, np.int64).reshape(-1, 2)).T
    if both_ways:
        sources, targets = torch.cat([sources, targets]), torch.cat([targets, sources])
    return dgl.graph((sources, targets), num_nodes=size)


def path(size, both_ways=True):
    return graph_of([(u, u + 1) for u in range(size - 1)], size, both_ways)


def cycle(size, both_ways=True):
    return graph_of([(u, (u + 1) % size) for u in range(size)], size, both_ways)


def union(*graphs):
    """One graph with these components, where dgl.batch would give a batch."""
    batch = dgl.batch(graphs)
    return dgl.graph(batch.edges(), num_nodes=batch.num_nodes())


def random_graph(size, extra, seed=0, both_ways=False):
    """A random tree with up to `extra` more edges: connected, without loops or repeats."""
    rng = np.random.default_rng(seed)
    pairs = {(int(rng.integers(node)), node) for node in range(1, size)}
    pairs |= {(int(u), int(v)) for u, v in rng.integers(size, size=(extra, 2)) if u != v}
    if both_ways:
        pairs |= {(v, u) for u, v in pairs}
    return graph_of(sorted(pairs), size)


def relabelled(graph, seed=0):
    """The same graph under other ids, and `order` with new node i = old node order[i]. Edges keep their order."""
    order = torch.as_tensor(np.random.default_rng(seed).permutation(graph.num_nodes()))
    sources, targets = (order.argsort()[end] for end in graph.edges())
    return dgl.graph((sources, targets), num_nodes=graph.num_nodes()), order


def adjacency(graph):
    """Entry (u, v) is the weight of u→v."""
    matrix = np.zeros((graph.num_nodes(), graph.num_nodes()))
    weights = graph.edata["weight"].numpy() if "weight" in graph.edata else 1
    np.add.at(matrix, tuple(end.numpy() for end in graph.edges()), weights)
    return matrix


def inverse_root(degrees):
    return np.where(degrees > 0, degrees, np.inf) ** -0.5


def laplacian(graph, q=0.0, regularisation=0.0):
    weights = adjacency(graph)
    np.fill_diagonal(weights, 0)
    arcs = (weights > 0).astype(float)
    links = (weights + weights.T) / np.maximum(arcs + arcs.T, 1)
    root = inverse_root(links.sum(1) + regularisation * links.sum(1).mean())
    phases = np.exp(2j * np.pi * q * (arcs - arcs.T)) if q else 1
    return np.eye(len(links)) - root[:, None] * links * root * phases


def normalised_adjacency(graph):
    """FLODE's operator: row v gathers from the sources of v's incoming edges."""
    matrix = adjacency(graph).T
    return inverse_root(matrix.sum(1))[:, None] * matrix * inverse_root(matrix.sum(0))


def fractional_power(matrix, exponent):
    left, values, right = np.linalg.svd(matrix)
    kept = values > 1e-5
    return left[:, kept] * values[kept] ** exponent @ right[kept]


def assert_close(actual, expected, tolerance=1e-8):
    """Within `tolerance` of the largest entry."""
    actual, expected = (np.asarray(v.detach().cpu() if torch.is_tensor(v) else v) for v in (actual, expected))
    assert actual.shape == expected.shape
    assert np.isfinite(actual).all()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(initial=0), 1e-3))


def randomise(module, scale=0.3):
    """Move every weight off its starting value, where zeros and ones would hide mistakes."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(scale * torch.randn_like(parameter))
    return module
