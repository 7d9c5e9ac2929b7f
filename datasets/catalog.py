"""The table of datasets. Reading it imports no PyTorch and fetches nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from zoo.datasets import options as kinds
from zoo.datasets.options import DataOptions
from zoo.utils import extensions
from zoo.utils.errors import ZooError, unknown
from zoo.utils.extensions import import_object
from zoo.utils.paths import data_folder
from zoo.utils.plugins import check_name, first_line, load_installed

if TYPE_CHECKING:
    from zoo.datasets.dataset import Dataset

# "nodes" is one graph whose nodes are split; the others are collections whose graphs are split.
Kind = Literal["nodes", "nodes of graphs", "graphs", "links of graphs", "configurations"]
Loader = TypeVar("Loader", bound=Callable[..., Any])

CUSTOM_DATA = "own-data"
"""The dataset's name where the user passes files or graphs."""


@dataclass(frozen=True)
class Pooling:
    """How the leaderboard joins the results that differ only in one data setting."""

    setting: str
    noun: str
    """What one value of the setting stands for."""
    usual: tuple[Any, ...] = ()
    """The values that the benchmark's mean is taken over, which a heading need not list."""
    averages: bool = False
    """Whether the results are averaged into one score, in place of pooling their runs."""


@dataclass(frozen=True)
class DatasetEntry:
    loader: str | Callable[..., Any]
    """``module:function`` under zoo.datasets, which takes the name, the options and the raw files; or a user's."""
    kind: Kind | None
    """None for a user's dataset, which must be read to tell."""
    metric: str
    about: str
    options: type[DataOptions] = DataOptions
    caveat: str = ""
    """What the leaderboard says beside its scores."""
    pooling: Pooling | None = None
    on_ogb_leaderboard: bool = False

    @property
    def is_generated(self) -> bool:
        return isinstance(self.loader, str) and self.loader.startswith("generated.")

    @property
    def level(self) -> str:
        return {"nodes": "node", "nodes of graphs": "node", "links of graphs": "link"}.get(str(self.kind), "graph")


def _platonov(metric: str, about: str, caveat: str = "") -> DatasetEntry:
    return DatasetEntry("benchmarks.nodes:platonov", "nodes", metric, about, caveat=caveat)


def _ogbn(about: str) -> DatasetEntry:
    return DatasetEntry("benchmarks.ogb_nodes:ogbn", "nodes", "accuracy", about, on_ogb_leaderboard=True)


def _geom_gcn(about: str) -> DatasetEntry:
    return DatasetEntry("benchmarks.nodes:geom_gcn", "nodes", "accuracy", about)


def _citation(about: str) -> DatasetEntry:
    return DatasetEntry("benchmarks.nodes:planetoid", "nodes", "accuracy", about, kinds.CitationOptions)


def _generated(function: str, kind: Kind, metric: str, about: str, options: type[DataOptions]) -> DatasetEntry:
    return DatasetEntry(f"generated.loaders:{function}", kind, metric, f"Generated: {about}", options)


DUPLICATES = "Duplicate nodes leak test labels into training; the filtered version removes them."
OGB_MOLECULES = {
    "bace": ("roc-auc", "Inhibitors of BACE-1"),
    "bbbp": ("roc-auc", "Passing the blood-brain barrier"),
    "clintox": ("roc-auc", "Approval, and toxicity in trials"),
    "esol": ("rmse", "Solubility in water"),
    "freesolv": ("rmse", "Free energy of hydration"),
    "hiv": ("roc-auc", "Inhibitors of HIV's replication"),
    "lipo": ("rmse", "Lipophilicity"),
    "muv": ("ap", "17 screens"),
    "pcba": ("ap", "128 assays of PubChem"),
    "sider": ("roc-auc", "27 kinds of side effect"),
    "tox21": ("roc-auc", "12 assays of toxicity"),
    "toxcast": ("roc-auc", "617 assays of toxicity"),
}

_DATASETS = {
    "chameleon": _platonov("accuracy", "Wikipedia pages, directed; has duplicate nodes", DUPLICATES),
    "squirrel": _platonov("accuracy", "Wikipedia pages, directed; has duplicate nodes", DUPLICATES),
    "film": _geom_gcn("Actors on the same Wikipedia page, directed"),
    "chameleon-filtered": _platonov("accuracy", "chameleon without its duplicate nodes"),
    "squirrel-filtered": _platonov("accuracy", "squirrel without its duplicate nodes"),
    "texas": _geom_gcn("University web pages, directed"),
    "cornell": _geom_gcn("University web pages, directed"),
    "wisconsin": _geom_gcn("University web pages, directed"),
    "minesweeper": _platonov("roc-auc", "A 100 × 100 grid with hidden mines"),
    "tolokers": _platonov("roc-auc", "Crowd workers who shared a task"),
    "roman-empire": _platonov("accuracy", "Words of an article, by syntactic role"),
    "amazon-ratings": _platonov("accuracy", "Products bought together, by rating"),
    "questions": _platonov("roc-auc", "Users of a question-answering site"),
    "cora": _citation("Citations, 2,708 papers"),
    "citeseer": _citation("Citations, 3,327 papers"),
    "pubmed": _citation("Citations, 19,717 papers"),
    "arxiv-year": DatasetEntry(
        "benchmarks.ogb_nodes:arxiv_year", "nodes", "accuracy", "arXiv citations, by year, directed", kinds.ArxivOptions
    ),
    "ogbn-arxiv": replace(_ogbn("arXiv citations, by subject, directed"), options=kinds.ArxivOptions),
    "ogbn-products": _ogbn("2.4 million products bought together"),
    "city-networks": DatasetEntry(
        "benchmarks.nodes:city_networks",
        "nodes",
        "accuracy",
        "Road junctions, by the extent of 16 hops",
        kinds.CityOptions,
    ),
    "pcqm4mv2": DatasetEntry("benchmarks.pcqm:pcqm4mv2", "graphs", "mae", "HOMO-LUMO gaps of 3.4 million molecules"),
    **{
        f"ogbg-mol{name}": DatasetEntry("benchmarks.moleculenet:ogbg", "graphs", *facts)
        for name, facts in OGB_MOLECULES.items()
    },
    "moleculeace": DatasetEntry(
        "benchmarks.moleculenet:moleculeace",
        "graphs",
        "rmse",
        "Potencies, with activity cliffs",
        kinds.MoleculeACEOptions,
        pooling=Pooling("target", "set", kinds.PINNED_TARGETS, averages=True),
    ),
    "molecules": DatasetEntry(
        "benchmarks.pretraining:molecules", "graphs", "rmse", "Pretraining: descriptors of unlabelled molecules"
    ),
    "peptides-func": DatasetEntry("benchmarks.peptides:functional", "graphs", "ap", "LRGB: 10 functions of peptides"),
    "peptides-struct": DatasetEntry(
        "benchmarks.peptides:structural", "graphs", "mae", "LRGB: 11 shape measures of peptides"
    ),
    "pascalvoc-sp": DatasetEntry(
        "benchmarks.superpixels:superpixels", "nodes of graphs", "macro-f1", "LRGB: superpixels, 21 classes"
    ),
    "coco-sp": DatasetEntry(
        "benchmarks.superpixels:superpixels", "nodes of graphs", "macro-f1", "LRGB: superpixels, 81 classes"
    ),
    "pcqm-contact": DatasetEntry(
        "benchmarks.pcqm:contact", "links of graphs", "mrr-filtered", "LRGB: atoms in contact"
    ),
    "tpugraphs-layout": DatasetEntry(
        "benchmarks.tpugraphs:layout",
        "configurations",
        "kendall-tau",
        "Runtimes of tensor layouts",
        kinds.LayoutOptions,
    ),
    "tpugraphs-tile": DatasetEntry(
        "benchmarks.tpugraphs:tile", "configurations", "top5-slowdown", "Runtimes of tile sizes", kinds.TileOptions
    ),
    "associative-recall": _generated("recall", "graphs", "accuracy", "recall a key's value", kinds.RecallOptions),
    "lr-cluster": _generated(
        "lr_cluster", "nodes of graphs", "balanced-accuracy", "clusters of large diameter", kinds.LRClusterOptions
    ),
    "cluster": _generated("cluster", "nodes of graphs", "balanced-accuracy", "block models", kinds.ClusterOptions),
    "distance-tree": _generated("distance", "nodes of graphs", "r2", "distance in trees", kinds.DistanceOptions),
    "distance-dag": _generated("distance", "nodes of graphs", "r2", "distance in DAGs", kinds.DistanceOptions),
    "over-squashing": _generated(
        "over_squashing", "graphs", "accuracy", "a far node's class", kinds.OverSquashingOptions
    ),
    "dsbm": replace(
        _generated("dsbm", "nodes", "accuracy", "clusters that differ in edge direction", kinds.DSBMOptions),
        pooling=Pooling("seed", "graph"),  # its splits share one graph
    ),
    "lrim": DatasetEntry(
        "generated.lrim:lrim", "nodes of graphs", "log-mse", "Generated: long-range Ising energies", kinds.LRIMOptions
    ),
    "regions": DatasetEntry(
        "generated.regions:regions",
        "nodes",
        "accuracy",
        "Generated: faint classes over wide regions of one graph",
        kinds.RegionsOptions,
    ),
}


def list_datasets() -> list[str]:
    """Return the names of the built-in and registered datasets."""
    load_installed()
    return list(_DATASETS)


def dataset_entry(name: str) -> DatasetEntry:
    if name not in list_datasets():
        raise unknown("dataset", name, _DATASETS)
    return _DATASETS[name]


def data_options(name: str) -> type[DataOptions]:
    return extensions.CustomOptions.load() if is_unnamed(name) else dataset_entry(name).options


def is_unnamed(name: str) -> bool:
    """Tell whether a stored dataset name stands for files or objects that the user has passed."""
    return name == CUSTOM_DATA


def is_built_in(data: Any) -> bool:
    """Tell whether `data` is the name of a dataset that ships with the package."""
    return isinstance(data, str) and data in _DATASETS and isinstance(_DATASETS[data].loader, str)


def named(data: Any) -> Any:
    """Turn the path of a folder in TU's format into `Files`. Return a dataset's name and other data as they are."""
    is_folder = isinstance(data, str) and data not in list_datasets() and any(Path(data).glob("*_A.txt"))
    return extensions.Files(folder=data) if is_folder or isinstance(data, Path) else data


def load_dataset(name: Any, *, data_dir: str | Path | None = None, **options: Any) -> "Dataset":
    """Read, download or generate a dataset.

    Args:
        name: A name from `list_datasets`, or your own data as `train` takes it, such as `Files`. That is split and
            encoded as for a run, and its rows are sorted; ``data.ids()`` names them.
        data_dir: The folder of the raw files, in place of ``ZOO_DATA_DIR``.
        options: The dataset's settings without the prefix ``data.``, such as a generator's sizes or a ``label``.

    Returns:
        The dataset, with ``graph``, ``x``, ``y``, ``edge_features``, ``splits`` and ``metric``. ``data[i]`` is graph i
        with its labels, and ``data.batch(ids)`` joins several graphs. ``data.to_dgl()`` is a ``DGLDataset``.
    """
    if not isinstance(name := named(name), str):
        return extensions.read_encoded(name, options)
    entry = dataset_entry(name)
    settings = entry.options.parse(options, "data.")
    if not isinstance(entry.loader, str):
        return extensions.read_registered(entry.loader(settings), entry.metric)
    files = import_object("zoo.datasets.benchmarks.raw:RawFiles")(data_folder(data_dir))
    with files.reading(name):
        return import_object(f"zoo.datasets.{entry.loader}")(name, settings, files).with_protocol_changes(
            *files.protocol_changes
        )


def register_dataset(
    name: str, options: type[DataOptions] = DataOptions, *, metric: str = "auto"
) -> Callable[[Loader], Loader]:
    """Make a decorator that adds a dataset. It decorates ``load(options)``, which returns DGL graphs.

    Args:
        name: The name that commands and functions will know it by.
        options: A subclass of `DataOptions` with its settings.
        metric: The metric that it is scored by; ``auto`` follows the labels.

    Returns:
        The decorator, which returns the function unchanged.
    """
    check_name("dataset", name, (*_DATASETS, CUSTOM_DATA))
    data_options(CUSTOM_DATA).parse({"metric": metric})
    if not (isinstance(options, type) and issubclass(options, DataOptions)):
        raise ZooError("A dataset's options must be a subclass of zoo.DataOptions.")

    def register(loader: Loader) -> Loader:
        _DATASETS[name] = DatasetEntry(loader, None, metric, first_line(loader, "A registered dataset"), options)
        return loader

    return register
