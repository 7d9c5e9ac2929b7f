"""Models inside a DGL program: their transform, blocks, explainers, heterographs and half precision."""

import copy
import pickle

import dgl
import pytest
import torch
from dgl import dataloading

import zoo
from zoo.nn.prepared import stored
from zoo.spectral import per_graph

PAPERS = ["s2gcn", "s2gat", "s2dirgcn", "flode-heat", "flode-schrodinger"]
ENCODED = {"pe": "add", "rwse_dim": 2, "structure": True, "k": 6}


def close(one, other):
    torch.testing.assert_close(one, other, atol=2e-4, rtol=2e-4)


def random_graph(size=40):
    return dgl.to_bidirected(dgl.graph(tuple(torch.randint(size, (2, 3 * size))), num_nodes=size))


def network(name, level="node", **options):
    return zoo.create_model(name, 4, 3, level, **{"hidden": 8, "layers": 2} | options).eval()


def all_neighbours(graph, seeds, hops=2):
    return dataloading.MultiLayerFullNeighborSampler(hops).sample(graph, seeds)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def decompositions(monkeypatch):
    """Count the graphs that are decomposed, starting with none in memory."""
    counts, compute = [], per_graph._compute_chunk
    monkeypatch.setattr(per_graph, "_compute_chunk", lambda *given: counts.append(len(given[2])) or compute(*given))
    stored.RECENT.__init__()
    return counts


@pytest.mark.parametrize("name", PAPERS)
def test_a_graph_that_is_passed_again_is_not_decomposed_again(name, decompositions):
    model, graphs = network(name), [random_graph(size) for size in (20, 25, 30)]
    features = [torch.randn(graph.num_nodes(), 4) for graph in graphs]
    alone = list(map(model, graphs, features))
    close(model(dgl.batch(graphs[::-1]), torch.cat(features[::-1])), torch.cat(alone[::-1]))
    close(model(copy.deepcopy(graphs[0]), features[0]), alone[0])
    assert sum(decompositions) == 3


def test_the_memory_of_recent_graphs_is_bounded(decompositions, monkeypatch):
    monkeypatch.setattr(stored, "MOST_RECENT_BYTES", 1)
    graphs = [random_graph(), random_graph()]
    for graph in *graphs, graphs[1], graphs[0]:
        network("s2gcn").prepare(graph)
    assert sum(decompositions) == 3


@pytest.mark.parametrize(("name", "options"), [("s2gcn", ENCODED), ("s2dirgcn", {})])
def test_a_transform_survives_batching_and_saving(name, options, decompositions):
    model, graphs = (
        network(name, **options),
        [random_graph(5), dgl.rand_graph(30, 90), dgl.graph(([], []), num_nodes=1)],
    )
    x = torch.randn(36, 4)
    expected = model(dgl.batch(graphs), x)
    transform = pickle.loads(pickle.dumps(model.transform))
    assert isinstance(transform, dgl.BaseTransform) and all(transform(graph) is graph for graph in graphs)
    dgl.save_graphs("graphs.bin", graphs)
    stored.RECENT.__init__(), decompositions.clear()
    close(copy.deepcopy(model)(dgl.batch(dgl.load_graphs("graphs.bin")[0]).to("cpu"), x), expected)
    assert not decompositions


def weighted(graph):
    graph.edata["weight"] = torch.rand(graph.num_edges()) + 0.1
    return graph


CHANGES = {
    "added edges": lambda graph: dgl.add_edges(graph, [0, 1, 2, 7], [7, 9, 11, 0]),
    "removed edges": lambda graph: dgl.remove_edges(graph, graph.edge_ids(*graph.in_edges(0))),
    "self-loops": dgl.add_self_loop,
    "new weights": weighted,
    "a subgraph": lambda graph: graph.subgraph(torch.arange(30)),
    "another order": lambda graph: graph.subgraph(torch.randperm(40)),
    "added nodes": lambda graph: dgl.add_nodes(graph, 2),
}


@pytest.mark.parametrize("change", CHANGES)
def test_stale_data_is_never_used(change):
    model = network("s2gcn", **ENCODED)
    graph = model.transform(random_graph())
    model(graph, torch.randn(40, 4))
    graph = CHANGES[change](graph)
    bare, x = dgl.graph(graph.edges(), num_nodes=graph.num_nodes()), torch.randn(graph.num_nodes(), 4)
    if "weight" in graph.edata:
        bare.edata["weight"] = graph.edata["weight"]
    close(model(graph, x), copy.deepcopy(model)(bare, x))
    inputs, _, blocks = all_neighbours(graph, torch.tensor([0, 1, graph.num_nodes() - 1]))
    with pytest.raises(zoo.ZooError, match="transform"):
        model(blocks, x[inputs])


@pytest.mark.parametrize("name", ["gcn", "sage", "gat", "gatedgcn", "gine", "dirgcn", "dir-gnn", "mlp"])
def test_with_all_neighbours_a_spatial_model_gives_the_whole_graphs_outputs(name):
    model, x = network(name), torch.randn(40, 4)
    graph = model.transform(weighted(dgl.add_edges(random_graph(), [3, 3, 3], [3, 3, 3])))
    inputs, seeds, blocks = all_neighbours(graph, torch.tensor([9, 3, 20]))
    close(model(blocks, x[inputs]), model(graph, x)[seeds])


@pytest.mark.parametrize(
    ("name", "options", "hops"),
    [
        *((name, {}, 2) for name in PAPERS),
        ("s2gcn", ENCODED, 2),
        ("gcn", {"virtual_node": True}, 2),
        ("flode-heat", {"rank": 5}, 2),
        ("flode-heat", {"rank": 0, "degree": 1}, 6),
    ],
)
def test_inference_is_exact_and_makes_the_sums_of_blocks_exact(name, options, hops, monkeypatch):
    monkeypatch.setattr("zoo.nn.prepared.chunks.CHUNK_NODES", 64)
    model, x = network(name, **options), torch.randn(150, 4)
    graph = model.transform(random_graph(150))
    expected = model(graph, x)
    with torch.inference_mode():
        close(model.train().inference(graph, x), expected)
    assert model.training
    inputs, seeds, blocks = all_neighbours(graph, torch.tensor([9, 3, 20]), hops)
    scores = model.eval()(blocks, x[inputs])
    close(scores, expected[seeds])
    scores.sum().backward()


def test_without_inference_a_sum_is_estimated_from_the_sample():
    layer = zoo.nn.SpectralLayer(1, k=1, response=torch.ones_like, gate="none", window="none", residual=False)
    nodes = torch.arange(50)
    ring = layer.transform(dgl.to_bidirected(dgl.graph((nodes, nodes.roll(1)))))
    inputs, _, (block,) = all_neighbours(ring, nodes[:4], 1)
    close(layer(block, torch.full((len(inputs), 1), 3.0)), torch.full((4, 1), 3.0))  # the mean over all nodes


def by_hand(graph, seeds):
    blocks = []
    for _ in range(2):
        blocks.insert(0, dgl.to_block(dgl.sampling.sample_neighbors(graph, seeds, 2), seeds))
        seeds = blocks[0].srcdata[dgl.NID]
    return blocks


SAMPLERS = {
    "neighbor": lambda graph, seeds: dataloading.NeighborSampler([2, 3], replace=True).sample(graph, seeds)[2],
    "labor": lambda graph, seeds: dataloading.LaborSampler([2, 2]).sample(graph, seeds)[2],
    "by hand": by_hand,
    "links": lambda graph, seeds: dataloading.as_edge_prediction_sampler(
        dataloading.NeighborSampler([2, 2]), exclude="self"
    ).sample(graph, seeds)[-1],
}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_any_sampler_serves(sampler):
    model = network("s2gat").train()
    graph = model.transform(random_graph())
    graph.ndata["feat"] = torch.randn(40, 4)
    blocks = SAMPLERS[sampler](graph, torch.arange(8))
    scores = model(blocks, blocks[0].srcdata["feat"])
    assert scores.shape == (blocks[-1].num_dst_nodes(), 3) and scores.isfinite().all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gcn", {"layers": 3}, "takes 3 blocks"),
        ("gcn", {"level": "graph"}, "whole graphs"),
        ("gps", {}, "whole graphs"),
        ("gine", {"edge_dim": 1}, "states of edges"),
        ("gcn", {"spatial": "dgl.nn.GraphConv"}, "whole graphs"),
        ("sage", {}, "edges that leave a node"),
        ("s2dirgcn", {}, "edges that leave a node"),
    ],
)
def test_blocks_that_cannot_give_the_models_outputs_are_refused(name, options, message):
    model = network(name, **options)
    inputs, _, blocks = all_neighbours(model.transform(dgl.rand_graph(40, 120)), torch.arange(3))
    with pytest.raises(zoo.ZooError, match=message):
        model(blocks, torch.randn(len(inputs), 4))


@pytest.mark.parametrize("name", [*PAPERS, "gcn"])
def test_dgls_explainer_moves_its_masks(name):
    model, graph, x = network(name), random_graph(), torch.randn(40, 4)
    weights = torch.ones(graph.num_edges(), requires_grad=True)
    scores = model(graph=graph, feat=x, eweight=weights)
    close(scores, model(graph, x))
    assert torch.autograd.grad(scores[0, 0], weights)[0].abs().max() > 0
    _, subgraph, of_columns, of_edges = dgl.nn.GNNExplainer(model, 2, num_epochs=2, log=False).explain_node(0, graph, x)
    assert (len(of_columns), len(of_edges)) == (4, subgraph.num_edges())


def shop():
    users, items = torch.randint(30, (2, 90)), torch.randint(10, (60,))
    edges = {("user", "follows", "user"): tuple(users), ("user", "buys", "item"): (users[0, :60], items)}
    return dgl.heterograph(edges, {"user": 30, "item": 10})


@pytest.mark.parametrize("level", ["node", "graph"])
def test_a_heterograph_is_its_homogeneous_form(level, decompositions):
    model, graphs = network("s2gcn", level), [shop(), shop()]
    features = [{"item": torch.randn(10, 4), "user": torch.randn(30, 4)} for _ in graphs]
    expected = [
        model(dgl.to_homogeneous(g), torch.cat(list(x.values()))) for g, x in zip(graphs, features, strict=True)
    ]
    batch = dgl.batch(list(map(model.transform, graphs)))
    stored.RECENT.__init__(), decompositions.clear()
    ones = {kind: torch.ones(batch.num_edges(kind)) for kind in batch.etypes}
    found = model(batch, {kind: torch.cat([x[kind] for x in features]) for kind in batch.ntypes}, eweight=ones)
    if level == "graph":
        close(found, torch.cat(expected))
    else:
        close(found["user"], torch.cat([rows[10:] for rows in expected]))
    assert not decompositions


def test_a_model_that_was_fitted_to_a_heterograph_takes_it():
    graph = shop()
    features = {"user": torch.randn(30, 3), "item": torch.randn(10, 5)}
    graph.ndata["feat"], graph.nodes["user"].data["label"] = features, torch.arange(30) % 2
    result = zoo.train("s2gcn", graph, epochs=2, settings={"model.label_input": False, "model.label_hops": 0})
    model, table = zoo.load_pretrained(result["folder"]), result.predictor.predict(graph)
    for scores in model(graph, features), model(graph):
        close(scores["user"].softmax(1), torch.tensor(table.filter(like="p_").to_numpy()).float())
    assert not torch.allclose(model(graph, features | {"item": -features["item"]})["user"], scores["user"])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", zoo.list_models())
def test_half_precision_predicts_and_trains(name, dtype):
    model, graph, x = network(name), random_graph(), torch.randn(40, 4)
    expected, found = model(graph, x), model.to(dtype)(graph, x.to(dtype))
    assert found.dtype == dtype and (found - expected).abs().max() < 0.1 * expected.abs().max()
    model.train()(graph, x.to(dtype)).float().square().mean().backward()
    assert all(weight.grad.dtype == dtype for weight in model.parameters() if weight.requires_grad)
    assert all(buffer.any() for key, buffer in model.named_buffers() if key.endswith("running_mean"))


def test_half_precision_keeps_the_digits_of_the_scaling():
    model = network("gcn", scaling="standard")
    model.encoder.features.scaler.shift.fill_(100_001)
    assert model.half().encoder.features.scaler.shift[0] == 100_001


@pytest.mark.parametrize("name", [*PAPERS, "gps"])
def test_reset_parameters_starts_a_model_anew_and_keeps_its_scaling(name):
    model = network(name, scaling="standard")
    model.reset_head(5)
    for tensor in model.state_dict().values():
        tensor.fill_(7)
    model.reset_parameters()
    assert {key for key, tensor in model.state_dict().items() if (tensor == 7).any()} == {
        "encoder.features.scaler.shift",
        "encoder.features.scaler.factor",
    }


def test_one_graph_as_a_dgl_dataset():
    data, model = zoo.load_dataset("dsbm", cluster_nodes=20), network("s2gcn")
    dataset = data.to_dgl(transform=model.transform)
    (graph,) = dataset
    assert isinstance(dataset, dgl.data.DGLDataset) and dataset.num_classes == 5 and dataset[0] is graph
    assert torch.equal(graph.ndata["label"], data.y) and torch.equal(graph.ndata["feat"], data.x)
    for number, split in enumerate(data.splits):
        assert graph.ndata["val_mask"][:, number].nonzero().flatten().tolist() == sorted(split.val)


def test_a_collection_as_a_dgl_dataset_and_as_a_list():
    data = zoo.load_dataset(
        "associative-recall", train_graphs=6, val_graphs=2, test_graphs=2, lengths=(8, 20), test_lengths=None
    )
    model = zoo.create_model("s2dirgcn", **data.signature.model_dump(), hidden=8).eval()
    dataset = data.to_dgl(transform=model.transform)
    graph, labels = next(iter(dataloading.GraphDataLoader(dataset[dataset.train_idx], batch_size=6)))
    for source in data, list(dataset), dataset:
        (batch,) = zoo.batches(model, source, range(6))
        close(model(batch.graph, batch.x), model(graph, graph.ndata["feat"]))
        assert torch.equal(batch.y, labels)


def test_files_become_a_dataset():
    smiles = ["C" * count + "O" for count in range(1, 21)]
    with open("mine.csv", "w") as file:
        file.write("smiles,label\n" + "".join(f"{text},{len(text) + 0.5}\n" for text in smiles))
    data = zoo.load_dataset(zoo.Files(smiles="mine.csv"))
    assert sorted((graph.num_nodes(), float(label)) for graph, label in data.to_dgl()) == [
        (n, n + 0.5) for n in range(2, 22)
    ]
