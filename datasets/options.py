"""Settings of the datasets: the keys under ``data.``."""

import shlex
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from zoo.core.options import Count, Natural, NonNegative, Options, Probability


def _ascending(bounds: tuple[int, int]) -> tuple[int, int]:
    if bounds[0] > bounds[1]:
        raise ValueError("A range is [lowest, highest]")
    return bounds


_AtLeastTwo = Annotated[int, Field(ge=2)]
Range = Annotated[tuple[_AtLeastTwo, _AtLeastTwo], AfterValidator(_ascending)]


def column_flag(role: str, column: str) -> str:
    """Write the flag that gives a column a role."""
    return f"--column {shlex.quote(f'{role}={column}')}"


class DataOptions(Options):
    """The settings of a dataset, the keys under ``data.``. This class has none."""


ColumnName = Annotated[str, BeforeValidator(lambda name: str(name).strip().lower())]
ColumnNames = Annotated[tuple[ColumnName, ...], BeforeValidator(lambda one: (one,) if isinstance(one, str) else one)]


LabelMetric = Literal["accuracy", "balanced-accuracy", "macro-f1", "roc-auc", "ap", "mae", "rmse", "r2"]
LinkMetric = Literal["mrr", "hits@1", "hits@10", "hits@100"]


class OwnOptions(DataOptions):
    label: ColumnNames = ()
    """The column to predict, or several numeric ones."""
    task: Literal["auto", "classification", "multilabel", "regression", "links"] = "auto"
    """auto takes text, and whole numbers with up to 20 distinct values, for classes. links needs no label."""
    level: Literal["auto", "node", "edge", "graph"] = "auto"
    """What the labels belong to; auto goes by their table, and takes the graphs if none has two different labels."""
    metric: Literal["auto", LabelMetric, LinkMetric] = "auto"
    """auto is mae for values, accuracy for classes, ap where one class has 85% or for several yes-or-no labels, and mrr
    for links."""
    directed: bool | None = None
    """Whether the edges have a direction; none decides it from the data. Without one, each edge counts once."""
    seed: Natural = 0
    """Seed of the split, where the data brings none."""
    split_by: Literal["auto", "random", "scaffold"] = "auto"
    """auto draws 60, 20 and 20%, of molecules by whole scaffolds; scaffold gives OGB's very 80, 10 and 10%."""
    folds: Annotated[int, Field(ge=3, le=100)] | None = None
    """Make this many splits, each with one fold to test, the next to validate and the others to train."""
    id: ColumnName = "id"
    """The column of the nodes' or molecules' ids."""
    source: ColumnName = "source"
    """The column of the ids that edges leave."""
    target: ColumnName = "target"
    """The column of the ids that edges reach."""
    smiles: ColumnName = "smiles"
    """The column of the SMILES."""
    weight: ColumnName | None = None
    """The column of the edges' weights; none means one named weight, if there is one."""
    split: ColumnName | None = None
    """The column of train, val and test; none means one named split, if there is one."""
    graph: ColumnName | None = None
    """The column of each node's graph; none means one named graph or graph_id, if there is one."""
    group: ColumnName | None = None
    """A column whose rows of one value stay in one part, such as a patient or a series. It is no feature."""
    time: ColumnName | None = None
    """The column of when a row came to be; none means one of dates that is named time, if there is one."""
    known: ColumnName | None = None
    """The column of when a row's label became known; none means that only the training period's labels are."""
    categorical: ColumnNames = ()
    """Columns whose values are names of categories, just as they are spelt."""
    text: ColumnNames = ()
    """Columns of free text, whose words become features."""
    ignore: ColumnNames = ()
    """Columns to leave out."""
    numeric: ColumnNames = ()
    """Columns to take as they are, though they look like an id, count the rows or copy the label. Beside
    a SMILES, this and `categorical` name the columns that are features."""
    keys: dict[ColumnName, ColumnName] = Field(default_factory=dict)
    """With several tables: for each column of ids, such as orders.customer, the type that it points to."""
    relation: ColumnName | None = None
    """With several relations, the one whose links are predicted, such as customer:product."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark, for a file whose numbers, such as 1.250, leave it open."""
    dates: Literal["auto", "day-first", "month-first"] = "auto"
    """The order in dates such as 01/02/2024, for a file that leaves it open."""
    skip_bad: bool = False
    """Leave out the rows whose SMILES cannot be read. Predictions mark them."""
    bipartite: bool | None = None
    """Whether links join only the two sides of the graph; none decides it from the data."""
    pair_eigenpairs: Natural = 64
    """The eigenpairs that describe a link or a labelled edge. With 0 it has no spectral feature."""
    rivals: Count | None = None
    """The fewest candidates of a node that --top scores. As many as there are nodes makes it exact, and ranks every
    held-out link."""
    ranked: Count | None = None
    """The held-out links of a part that are ranked; none means as many as have a million candidates together."""
    history: bool = True
    """Refuse to predict rows in time without the earlier rows that describe them. False says that there are none."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.group and self.split_by == "scaffold":
            raise ValueError("Split by a group column or by scaffold, not by both.")
        if both := set(self.text) & {*self.categorical, *self.numeric, *self.label}:
            raise ValueError(f"The column {min(both)} cannot be text and have another role. Leave one out.")
        if self.task == "links" and (self.label or self.known or self.level in ("node", "graph")):
            raise ValueError("--task links tells edges from other pairs, and takes no label. Leave one of them out.")
        return self


class CitationOptions(DataOptions):
    split_set: Literal["geom-gcn", "public"] = "geom-gcn"
    """The ten 48/32/20 splits of Geom-GCN, or Planetoid's one with 20 labels per class."""
    largest_component: bool = False
    """Keep the largest connected component alone, as FLODE's paper does. Scores are then a protocol of their own."""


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
