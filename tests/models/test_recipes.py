"""The shipped recipes, and their sizes against the S²GNN paper's code without the weights that it never uses."""

import pytest

import zoo
from tests.runs import labelled_graph
from zoo.models.registry import build_model
from zoo.nn.model import count_parameters
from zoo.recipes.files import find_recipe, shipped_recipes
from zoo.recipes.settings import make_plan
from zoo.utils.signature import Signature

MOLECULE = {"in_dim": 9, "categories": (119, 5, 12, 12, 10, 6, 6, 2, 2), "edge_dim": 3, "edge_categories": (5, 6, 2)}
SIGNATURES = {
    "peptides-func": MOLECULE | {"out_dim": 10, "level": "graph"},
    "peptides-struct": MOLECULE | {"out_dim": 11, "level": "graph"},
    "pcqm4mv2": MOLECULE | {"out_dim": 1, "level": "graph"},
    "associative-recall": {"in_dim": 32, "out_dim": 15, "level": "graph", "marked": True},
    "lr-cluster": {"in_dim": 7, "out_dim": 6},
    "cluster": {"in_dim": 7, "out_dim": 6},
    "distance-tree": {"in_dim": 1, "out_dim": 1},
    "distance-dag": {"in_dim": 1, "out_dim": 1},
    "over-squashing": {"in_dim": 5, "out_dim": 5, "level": "graph", "marked": True},
    "arxiv-year": {"in_dim": 128, "out_dim": 5},
    "ogbn-products": {"in_dim": 100, "out_dim": 47},
    "tpugraphs-layout": {
        "in_dim": 141,
        "out_dim": 1,
        "level": "graph",
        "categories": (121,),
        "config_dim": 18,
        "marked": True,
    },
}
DISTANCE = [
    ("s2dirgcn", "paper", 850_529),
    ("s2dirgcn", "paper-pe", 874_365),
    ("s2dirgcn", "paper-pe-ood", 874_365),
    ("s2dirgcn", "undirected", 624_913),
    ("s2dirgcn", "undirected-pe", 636_949),
    ("dirgcn", "paper", 392_233),
    ("dirgcn", "paper-pe", 416_069),
]
PUBLISHED = [
    ("peptides-func", "s2gcn", "paper", 318_738),
    ("peptides-func", "gcn", "paper", 486_930),
    ("peptides-struct", "s2gcn", "paper", 397_763),
    ("peptides-struct", "gcn", "paper", 487_166),
    ("associative-recall", "s2dirgcn", "paper", 851_943),
    ("associative-recall", "dirgcn", "paper", 514_767),
    ("lr-cluster", "s2gcn", "paper", 90_886),
    ("lr-cluster", "s2gcn", "paper-pe", 92_294),
    ("lr-cluster", "gcn", "paper", 67_846),
    ("lr-cluster", "gcn", "paper-pe", 69_254),
    *((dataset, *row) for dataset in ("distance-tree", "distance-dag") for row in DISTANCE),
    ("over-squashing", "s2gcn", "paper", 577),
    ("over-squashing", "gatedgcn", "paper", 252_229),
    ("arxiv-year", "s2dirgcn", "paper", 833_205),
    ("arxiv-year", "s2dirgcn", "paper-pe", 884_661),
    ("arxiv-year", "dirgcn", "paper", 560_645),
    ("ogbn-products", "s2gat", "paper", 999_791),
    ("ogbn-products", "gat", "paper", 724_783),
]
# The baseline, the baseline with the encoding, the S² model, and the S² model with the encoding.
CLUSTER = {
    ("gcn", "small"): (109_360, 116_806, 117_390, 124_836),
    ("gat", "small"): (120_238, 127_990, 128_142, 135_894),
    ("gatedgcn", "small"): (106_476, 110_046, 90_166, 93_736),
    ("gcn", "large"): (508_266, 517_038, 527_186, 535_958),
    ("gat", "large"): (540_502, 549_478, 558_806, 567_782),
    ("gatedgcn", "large"): (505_212, 509_190, 463_872, 467_850),
}
CLUSTER_COUNTS = [
    (prefix + layer, size + suffix, counts[2 * bool(prefix) + bool(suffix)])
    for (layer, size), counts in CLUSTER.items()
    for prefix in ("", "s2")
    for suffix in ("", "-pe")
] + [("s2gcn", "tuned", 490_822), ("s2gat", "tuned", 468_606), ("s2gatedgcn", "tuned", 460_270)]


def build(dataset, model, recipe):
    return build_model(model, make_plan(model, dataset, recipe).settings.model, Signature(**SIGNATURES[dataset]))


def affine(inputs, outputs):
    return (inputs + 1) * outputs


@pytest.mark.parametrize(("dataset", "model", "recipe", "count"), PUBLISHED)
def test_parameter_counts(dataset, model, recipe, count):
    assert count_parameters(build(dataset, model, recipe)) == count


@pytest.mark.parametrize(("model", "recipe", "published"), CLUSTER_COUNTS)
def test_parameter_counts_on_cluster(model, recipe, published):
    built = build("cluster", model, recipe)
    width, options = built.options.hidden, built.options
    merge_vectors = 2 * width * len(getattr(options, "spectral_blocks", ()))
    edge_weights = (width**2 + 3 * width) * options.layers * (options.spatial == "gatedgcn")
    assert count_parameters(built) == published - merge_vectors - edge_weights


def test_full_graph_products_has_no_batch_norm_on_its_scores():
    change = 47 - 2 * 47  # a bias takes the norm's place
    assert count_parameters(build("ogbn-products", "s2gcn", "paper")) == 172_086 + change
    assert count_parameters(build("ogbn-products", "gcn", "paper")) == 104_286 + change


def test_pcqm4mv2_has_its_hidden_head_layers_and_no_last_edge_norm():
    head = affine(304, 152) + affine(152, 76) + affine(76, 1)
    assert count_parameters(build("pcqm4mv2", "s2gatedgcn", "paper")) == 2_448_225 - affine(304, 1) + head - 2 * 304


def test_tpugraphs_on_the_public_format():
    encoder = 121 * 128 + 1 + affine(140, 128) + affine(200, 128) + affine(18, 128) + 18
    input_mlp = affine(128, 96) + affine(96, 96) + 2
    spatial = 3 * (affine(96, 96) + 1)
    attention = 1 + affine(3, 96) + 4 * affine(96, 96) + 2 * 96
    gated_filter = 2 * 121 * 96 + affine(96, 96)
    spectral = 2 * (gated_filter + 2 * 96**2 + 2 * 96)
    head = gated_filter + 2 * 480 + affine(480, 96) + 1 + affine(96, 1)
    total = encoder + input_mlp + spatial + attention + spectral + head
    assert count_parameters(build("tpugraphs-layout", "s2dirgcn", "paper")) == total


@pytest.mark.parametrize("dataset", zoo.list_datasets())
def test_every_recipe_resolves_and_every_pair_has_settings(dataset):
    for recipe in shipped_recipes(dataset):
        for model in recipe.models:
            assert make_plan(model, dataset, recipe.name).recipe == recipe.name
    for model in zoo.list_models():
        assert make_plan(model, dataset).modified == ()


def test_the_spectrum_of_a_users_graph_follows_its_size_and_a_benchmarks_does_not():
    def trained(data, **settings):
        return zoo.train("s2gcn", data, epochs=1, splits=[0], settings=settings)["settings"]["model"]

    recipe, graph = find_recipe("s2gcn", "own-data", "nodes"), labelled_graph(100)
    assert [recipe.spectrum_for(nodes, ())["k"] for nodes in (100, 500, 10**6)] == [32, 64, 128]
    assert (trained(graph)["k"], trained(graph)["regularisation"]) == (32, 0.1)
    assert trained(graph, **{"model.k": 5})["k"] == 5
    assert trained(graph, **{"model.band": "highest"})["regularisation"] == 0
    assert trained("dsbm", **{"data.cluster_nodes": 20})["regularisation"] == 0
