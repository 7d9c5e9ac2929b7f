"""Settings of the datasets: the keys under ``data.``."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from zoo.utils.options import Count, Natural, NonNegative, Options, Probability


def _ascending(bounds: tuple[int, int]) -> tuple[int, int]:
    if bounds[0] > bounds[1]:
        raise ValueError("A range is [lowest, highest]")
    return bounds


_AtLeastTwo = Annotated[int, Field(ge=2)]
Range = Annotated[tuple[_AtLeastTwo, _AtLeastTwo], AfterValidator(_ascending)]


class DataOptions(Options):
    """The settings of a dataset, the keys under ``data.``. This class has none."""


class CitationOptions(DataOptions):
    split_set: Literal["geom-gcn", "public"] = "geom-gcn"
    """The ten 48/32/20 splits of Geom-GCN, or Planetoid's one with 20 labels per class."""
    largest_component: bool = False
    """Keep the largest connected component alone, as FLODE's paper does. Scores are then a protocol of their own."""


class ArxivOptions(DataOptions):
    features: bool = True
    """False reads no word vectors, and gives each paper its two degrees instead. That is a protocol of its own."""


class CityOptions(DataOptions):
    city: Literal["paris", "shanghai", "la", "london", "huangpu"] = "paris"
    """One of the benchmark's four cities, or huangpu, a small district in an older export."""


PINNED_TARGETS = tuple(
    f"CHEMBL{name}"
    for name in (
        *("1871_Ki", "2034_Ki", "204_Ki", "2147_Ki", "214_Ki", "218_EC50", "219_Ki", "228_Ki"),
        *("233_Ki", "234_Ki", "235_EC50", "236_Ki", "237_EC50", "237_Ki", "238_Ki", "239_EC50"),
        *("244_Ki", "264_Ki", "2835_Ki", "287_Ki", "3979_EC50", "4005_Ki", "4203_Ki", "4792_Ki"),
    )
)
"""The sets of MoleculeACE whose checksums are known."""
TARGETS = (
    *PINNED_TARGETS,
    *(f"CHEMBL{name}" for name in ("1862_Ki", "2047_EC50", "231_Ki", "262_Ki", "2971_Ki", "4616_EC50")),
)


def _target(name: str) -> str:
    known = {target.lower(): target for target in TARGETS}
    if (found := known.get(name.lower()) or known.get(f"chembl{name.lower()}")) is None:
        raise ValueError(f"Choose from {', '.join(TARGETS)}")
    return found


class MoleculeACEOptions(DataOptions):
    target: Annotated[str, AfterValidator(_target)] = "CHEMBL204_Ki"
    """One of the benchmark's 30 sets, by the name of its file."""


class GeneratorOptions(DataOptions):
    seed: Natural = 0
    """Seed of the generator."""


class CollectionOptions(GeneratorOptions):
    train_graphs: Count = 10_000
    """Graphs to train on."""
    val_graphs: Count = 1000
    """Graphs to validate on."""
    test_graphs: Count = 1000
    """Graphs to test on."""


class LRClusterOptions(CollectionOptions):
    cluster_nodes: Range = (100, 199)
    """Points drawn around each of the six centres."""


class ClusterOptions(CollectionOptions):
    cluster_nodes: Range = (5, 34)
    """Nodes in each of the six blocks."""
    published: bool = False
    """Read the benchmark's published files instead of generating graphs."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.published and (
            ignored := self.changed("seed", "train_graphs", "val_graphs", "test_graphs", "cluster_nodes")
        ):
            raise ValueError(f"data.{ignored[0]} is for generated graphs; set data.published=false to use it.")
        return self


class RecallOptions(CollectionOptions):
    train_graphs: Count = 25_000
    val_graphs: Count = 500
    test_graphs: Count = 500
    vocabulary: Annotated[int, Field(ge=4, le=250, multiple_of=2)] = 30
    """Tokens, half of them keys and half values."""
    used_tokens: Annotated[int, Field(ge=4, multiple_of=2)] | None = None
    """Draw from only so many tokens of the vocabulary, as the first stages of a curriculum do; none means all."""
    lengths: Range = (20, 999)
    """Lengths of the training and validation sequences."""
    test_lengths: Range | None = (1000, 1199)
    """Lengths of the test sequences; none means the same."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.used_tokens or 0) > self.vocabulary:
            raise ValueError("data.used_tokens cannot be more than data.vocabulary.")
        return self


class LRIMOptions(CollectionOptions):
    train_graphs: Count = 8000
    size: Literal[16, 32, 64, 128] = 16
    """The side L of the torus."""
    variant: Literal["hard", "easy"] = "hard"
    """The couplings fall off with σ = 0.6, or more quickly with σ = 1.5."""


class DistanceOptions(CollectionOptions):
    train_graphs: Count = 50_000
    val_graphs: Count = 2500
    test_graphs: Count = 2500
    nodes: Range = (500, 999)
    """Sizes of the training graphs."""
    val_nodes: Range | None = None
    """Sizes of the validation graphs; none means the same."""
    test_nodes: Range | None = None
    """Sizes of the test graphs; none means the same."""


class OverSquashingOptions(GeneratorOptions):
    nodes: Range = (4, 50)
    """Every even size in this range, from 4 on, is in the training and the validation set."""
    test_nodes: Range = (52, 100)
    """Likewise for the test set."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(high - high % 2 < max(low, 4) for low, high in (self.nodes, self.test_nodes)):
            raise ValueError("data.nodes and data.test_nodes must each include an even size of 4 or more.")
        return self


class DSBMOptions(GeneratorOptions):
    clusters: _AtLeastTwo = 5
    """Clusters, which are the classes."""
    cluster_nodes: _AtLeastTwo = 500
    """Nodes in each cluster."""
    inside: Probability = 0.1
    """Probability of an edge inside a cluster."""
    between: Probability = 0.1
    """Probability of an edge between clusters, α*."""
    backflow: Probability = 0.05
    """Share of the edges between clusters that run from the higher to the lower, β*."""
    train_per_cluster: Count = 10
    """Training nodes in each cluster. A fifth of all nodes validate, and the rest test."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.train_per_cluster >= 0.8 * self.cluster_nodes:
            raise ValueError("data.train_per_cluster leaves no test nodes: lower it, or raise data.cluster_nodes.")
        return self


class RegionsOptions(GeneratorOptions):
    nodes: Annotated[int, Field(ge=100)] = 10_000
    """Nodes of the graph. Half of them train, and a quarter each validate and test."""
    classes: Annotated[int, Field(ge=2, le=100)] = 8
    """Regions, which are the classes."""
    signal: NonNegative = 0.05
    """Deviation of the classes' mean features, beside noise of deviation 1."""


class TileOptions(DataOptions):
    max_configs: Annotated[int, Field(ge=200)] = 10_000
    """Configurations kept per training graph, favouring fast ones."""
    step_configs: _AtLeastTwo | None = None
    """Configurations drawn per graph and step; none means 52 · √(40000 / nodes), at most 512."""


class LayoutOptions(TileOptions):
    collection: Literal["all", "xla:default", "xla:random", "nlp:default", "nlp:random"] = "all"
    """One of the four layout collections, or all of them merged."""
