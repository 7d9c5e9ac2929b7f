"""The table of datasets. Reading it imports no PyTorch and fetches nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from zoo.core.errors import ZooError, unknown
from zoo.core.lazy import load
from zoo.datasets import options as kinds
from zoo.datasets.options import DataOptions, OwnOptions
from zoo.storage.folders import data_folder
from zoo.system.plugins import check_name, first_line, load_installed

if TYPE_CHECKING:
    from zoo.datasets.dataset import Dataset

# "nodes" is one graph whose nodes are split; the others are collections whose graphs are split.
Kind = Literal["nodes", "nodes of graphs", "graphs", "links of graphs", "configurations"]
Loader = TypeVar("Loader", bound=Callable[..., Any])

OWN_DATA = "own-data"
"""The dataset's name where the user passes files or graphs."""


@dataclass(frozen=True)
class DatasetEntry:
    loader: str | Callable[..., Any]
    """``module:function`` under zoo.datasets, which takes the name, the options and the raw files; or a user's."""
    kind: Kind | None
    """None for a user's dataset, which must be read to tell."""
    metric: str
    about: str
    options: type[DataOptions] = DataOptions

    @property
    def level(self) -> str:
        return {"nodes": "node", "nodes of graphs": "node", "links of graphs": "link"}.get(str(self.kind), "graph")


def _platonov(metric: str, about: str) -> DatasetEntry:
    return DatasetEntry("benchmarks.heterophily:platonov", "nodes", metric, about)


def _geom_gcn(about: str) -> DatasetEntry:
    return DatasetEntry("benchmarks.heterophily:geom_gcn", "nodes", "accuracy", about)


def _citation(about: str) -> DatasetEntry:
    return DatasetEntry("benchmarks.citation:planetoid", "nodes", "accuracy", about, kinds.CitationOptions)


def _generated(function: str, kind: Kind, metric: str, about: str, options: type[DataOptions]) -> DatasetEntry:
    return DatasetEntry(f"generated.loaders:{function}", kind, metric, f"Generated: {about}", options)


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
    "chameleon": _platonov("accuracy", "Wikipedia pages, directed; has duplicate nodes"),
    "squirrel": _platonov("accuracy", "Wikipedia pages, directed; has duplicate nodes"),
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
        "benchmarks.ogb_nodes:arxiv_year", "nodes", "accuracy", "arXiv citations, by year, directed"
    ),
    "ogbn-arxiv": DatasetEntry(
        "benchmarks.ogb_nodes:ogbn", "nodes", "accuracy", "arXiv citations, by subject, directed"
    ),
    "ogbn-products": DatasetEntry(
        "benchmarks.ogb_nodes:ogbn", "nodes", "accuracy", "2.4 million products bought together"
    ),
    "city-networks": DatasetEntry(
        "benchmarks.cities:city_networks",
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
        "benchmarks.moleculeace:moleculeace",
        "graphs",
        "rmse",
        "Potencies, with activity cliffs",
        kinds.MoleculeACEOptions,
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
    "dsbm": _generated("dsbm", "nodes", "accuracy", "clusters that differ in edge direction", kinds.DSBMOptions),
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

# The first release left these names free, so a user's dataset of the same name takes the built-in one's place.
_LATER = (
    "city-networks",
    "regions",
    "lrim",
    "moleculeace",
    "molecules",
    *(name for name in _DATASETS if "ogbg-" in name),
)


def list_datasets() -> list[str]:
    """The names of the built-in and registered datasets."""
    load_installed()
    return list(_DATASETS)


def dataset_entry(name: str) -> DatasetEntry:
    if name not in list_datasets():
        raise unknown("dataset", name, _DATASETS)
    return _DATASETS[name]


def data_options(name: str) -> type[DataOptions]:
    return OwnOptions if name == OWN_DATA else dataset_entry(name).options


def load_dataset(name: str, *, data_dir: str | Path | None = None, **options: Any) -> "Dataset":
    """Read, download or generate a dataset. `options` are its settings, such as a generator's sizes."""
    entry = dataset_entry(name)
    settings = entry.options.parse(options, "data.")
    if not isinstance(entry.loader, str):
        own = OwnOptions.parse({"metric": entry.metric})
        return load("zoo.datasets.own.from_dgl:from_dgl")(entry.loader(settings), own)
    files = load("zoo.datasets.benchmarks.raw:RawFiles")(data_folder(data_dir))
    with files.reading(name):
        return load(f"zoo.datasets.{entry.loader}")(name, settings, files).departing(*files.departures)


def register_dataset(
    name: str, options: type[DataOptions] = DataOptions, *, metric: str = "auto"
) -> Callable[[Loader], Loader]:
    """Decorate ``load(options)``, which gives DGL data as `zoo.train` takes it."""
    taken = [known for known, entry in _DATASETS.items() if not (known in _LATER and isinstance(entry.loader, str))]
    check_name("dataset", name, (*taken, OWN_DATA))
    OwnOptions.parse({"metric": metric})
    if not (isinstance(options, type) and issubclass(options, DataOptions)):
        raise ZooError("A dataset's options must be a subclass of zoo.DataOptions.")

    def register(loader: Loader) -> Loader:
        _DATASETS[name] = DatasetEntry(loader, None, metric, first_line(loader, "A registered dataset"), options)
        return loader

    return register
