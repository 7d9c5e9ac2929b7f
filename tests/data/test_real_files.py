"""The readers on the published files, against the sizes that their makers state."""

import numpy as np
import pandas as pd
import pytest

import zoo
from zoo.datasets.benchmarks.ogb_nodes import year_classes
from zoo.datasets.benchmarks.pickles import read_object_array, read_pickle

PLATONOV = "heterophilous-graphs"


@pytest.mark.parametrize(
    ("name", "file", "nodes", "arcs", "features", "split"),
    [
        ("chameleon", f"{PLATONOV}/chameleon_directed.npz", 2277, 36_101, 2325, (1092, 729, 456)),
        ("squirrel", f"{PLATONOV}/squirrel_directed.npz", 5201, 217_073, 2089, (2496, 1664, 1041)),
        ("chameleon-filtered", f"{PLATONOV}/chameleon_filtered.npz", 890, 2 * 8854, 2325, None),
        ("squirrel-filtered", f"{PLATONOV}/squirrel_filtered.npz", 2223, 2 * 46_998, 2089, None),
        ("minesweeper", f"{PLATONOV}/minesweeper.npz", 10_000, 78_804, 7, (5000, 2500, 2500)),
        ("tolokers", f"{PLATONOV}/tolokers.npz", 11_758, 2 * 519_000, 10, None),
        ("film", "geom-gcn/film", 7600, 30_019, 932, (3648, 2432, 1520)),
        ("texas", "geom-gcn/texas", 183, 325, 1703, (87, 59, 37)),
        ("cornell", "geom-gcn/cornell", 183, 298, 1703, (87, 59, 37)),
        ("wisconsin", "geom-gcn/wisconsin", 251, 515, 1703, (120, 80, 51)),
        ("cora", "planetoid/cora", 2708, 2 * 5278, 1433, (1192, 796, 497)),
        ("citeseer", "planetoid/citeseer", 3327, 2 * 4552 + 124, 3703, (1596, 1065, 666)),
    ],
)
def test_sizes(real_data, name, file, nodes, arcs, features, split):
    data = zoo.load_dataset(name, data_dir=real_data(file))
    assert (tuple(data.x.shape), data.graph.num_edges(), len(data.splits)) == ((nodes, features), arcs, 10)
    assert split in (None, tuple(map(len, data.splits[0])))
    assert data.protocol_changes == ()


def test_film_equals_platonovs_copy(real_data):
    folder = real_data("geom-gcn/film") and real_data(f"{PLATONOV}/actor.npz")
    data = zoo.load_dataset("film", data_dir=folder)
    with np.load(folder / PLATONOV / "actor.npz") as copy:
        assert np.array_equal(data.x, copy["node_features"])
        assert np.array_equal(data.y, copy["node_labels"])


def test_coras_largest_component(real_data):
    data = zoo.load_dataset("cora", data_dir=real_data("planetoid/cora"), largest_component=True)
    sources, targets = data.graph.edges()
    assert (len(data.x), data.protocol_changes) == (2485, ("largest component",))
    assert (data.y[sources] == data.y[targets]).float().mean() == pytest.approx(0.80, abs=0.01)


def test_arxiv_years_and_splits(real_data):
    years = pd.read_csv(real_data("ogbn_arxiv/raw/node_year.csv.gz") / "ogbn_arxiv/raw/node_year.csv.gz", header=None)
    assert np.bincount(year_classes(years[0].to_numpy())).tolist() == [31_971, 21_189, 37_781, 29_799, 48_603]
    splits = read_object_array(real_data("arxiv-year") / "arxiv-year/arxiv-year-splits.npy")
    assert [[len(ids) for ids in split.values()] for split in splits] == [[84_671, 42_335, 42_337]] * 5


def test_peptides_split(real_data):
    file = "peptides-functional/splits_random_stratified_peptide.pickle"
    assert [len(ids) for ids in read_pickle(real_data(file) / file).values()] == [10_873, 2331, 2331]


def test_tpugraphs_repeats_are_recognised(real_data):
    data = zoo.load_dataset("tpugraphs-layout", data_dir=real_data("tpugraphs/npz/layout/xla/default/train/unet3d.npz"))
    for name, count, distinct in [("default:unet3d", 1159, 681), ("random:openai_v0_rnn_optimized", 20, 1)]:
        passes = data.evaluation_examples(np.array([data.names.index(f"layout:xla:{name}")]))
        kinds = np.concatenate([examples.targets.kinds[0] for examples in passes])
        assert (len(kinds), len(set(kinds))) == (count, distinct)


def test_huangpu(real_data):
    data = zoo.load_dataset("city-networks", data_dir=real_data("city-networks/huangpu"), city="huangpu")
    assert (tuple(data.x.shape), [len(part) for part in data.splits[0]]) == ((5268, 37), [526, 527, 4215])
    assert data.y.bincount().tolist() == [527] * 9 + [525]
    assert data.protocol_changes == ("an older export, with a split of our own",)
