"""Small files in the formats that the benchmarks are published in."""

import pickle

import dgl
import numpy as np
import pandas as pd
import torch

from tests.graphs import random_graph

SMILES = ["CCO", "NCC(=O)O", "C[C@H](N)C(=O)O", "c1ccccc1", "CC.O", "C", "CCCCCN", "OC1CC1", "CC(C)CS", "N#CC=O"]
SPLIT = {"train": np.arange(6), "val": np.array([6, 7]), "test": np.array([8, 9])}
SHAPE_COLUMNS = [f"{kind}_{axis}" for kind in ("Inertia_mass", "Inertia_valence", "length") for axis in "abc"]
SHAPE_COLUMNS += ["Spherocity", "Plane_best_fit"]


def place(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_rows(path, rows):
    pd.DataFrame(rows).to_csv(place(path), header=False, index=False)


def edge_list(size, seed=0):
    return torch.stack(random_graph(size, size, seed).edges(), 1).numpy()


def platonov(folder, name="roman_empire", size=40):
    rng = np.random.default_rng(0)
    parts = np.stack([rng.permutation(size) % 4 for _ in range(10)])
    np.savez(
        place(folder / "heterophilous-graphs" / f"{name}.npz"),
        node_features=rng.normal(size=(size, 5)).astype(np.float32),
        node_labels=np.arange(size) % 2,
        edges=np.array([(node, node + 1) for node in range(size - 1)]),
        train_masks=parts < 2,
        val_masks=parts == 2,
        test_masks=parts == 3,
    )


def peptides_func(folder):
    labels = [str([(row + task) % 2 for task in range(10)]) for row in range(10)]
    table = pd.DataFrame({"smiles": SMILES, "peptide_seq": "G", "labels": labels, "identifier": "x"})
    table.to_csv(place(folder / "peptides-functional/raw/peptide_multi_class_dataset.csv.gz"))
    (folder / "peptides-functional/splits_random_stratified_peptide.pickle").write_bytes(pickle.dumps(SPLIT, 4))


def peptides_struct(folder):
    targets = np.random.default_rng(0).normal(50, 9, (10, 11))
    table = pd.DataFrame(targets, columns=SHAPE_COLUMNS).iloc[:, ::-1].assign(smiles=SMILES, peptide_seq="G")
    table.to_csv(place(folder / "peptides-structural/raw/peptide_structure_dataset.csv.gz"), index=False)
    split = folder / "peptides-structural/splits_random_stratified_peptide_structure.pickle"
    split.write_bytes(pickle.dumps(SPLIT, 4))
    return targets


def superpixels(folder, prefix, class_ids):
    for part, count in [("train", 4), ("val", 2), ("test", 2)]:
        graphs = []
        for seed in range(count):
            edges = torch.stack(random_graph(9, 5, seed, both_ways=True).edges())
            labels = torch.tensor(class_ids).repeat(9)[:9]
            graphs.append(((200 * torch.rand(9, 14)).half(), torch.rand(edges.shape[1], 2), edges, labels))
        place(folder / f"{prefix}_superpixels_edge_wt_region_boundary/{part}.pickle").write_bytes(pickle.dumps(graphs))


def pcqm4mv2(folder):
    table = pd.DataFrame({"idx": range(12), "smiles": [*SMILES, "CN", "CF"], "homolumogap": [*range(10), None, None]})
    table.to_csv(place(folder / "pcqm4m-v2/raw/data.csv.gz"), index=False)
    parts = {"train": np.arange(8), "valid": np.array([8, 9]), "test-dev": [10], "test-challenge": [11]}
    torch.save({name: np.array(ids) for name, ids in parts.items()}, folder / "pcqm4m-v2/split_dict.pt")


def pcqm_contact(folder):
    """Of every six rows the first counts. One of those has no contact."""
    rows, rng = [], np.random.default_rng(0)
    for length in range(6, 27):
        contacts = f"0.contact.0;1:{length - 1}.contact.0:{length}.contact.1"
        conformer = ";".join(f"{x:.3f},{y:.3f},{z:.3f}" for x, y, z in rng.normal(size=(length + 4, 3)))
        rows += ["[H]" + "C" * (length - 2) + f"C(OC)([H])[H] |({conformer}),atomProp:{contacts}|", *["not read"] * 5]
    table = pd.DataFrame({"cxsmiles": [*rows, "[H]O[H]"]})
    table.to_csv(place(folder / "pcqm4m-contact/pcqm4m-contact.tsv.gz"), sep="\t", index=False)


def cluster(folder):
    for part, count in [("train", 4), ("valid", 2), ("test", 2)]:
        graphs = [random_graph(12, 20, seed, both_ways=True) for seed in range(count)]
        for graph in graphs:
            graph.ndata["label"] = torch.arange(12, dtype=torch.int16) % 6
            graph.ndata["feat"] = torch.tensor([1, 2, 3, 4, 5, 6] + [0] * 6)
        dgl.save_graphs(str(place(folder / f"SBM_CLUSTER/CLUSTER_{part}.bin")), graphs)


def ogb(folder, split, edges, features, labels, parts):
    tables = {"edge": edges, "node-feat": features, "node-label": labels}
    for name, rows in (tables | {"num-node-list": [len(labels)], "num-edge-list": [len(edges)]}).items():
        write_rows(folder / "raw" / f"{name}.csv.gz", rows)
    for name, ids in zip(("train", "valid", "test"), parts, strict=True):
        write_rows(folder / "split" / split / f"{name}.csv.gz", ids)


def products(folder, name="ogbn_products", size=60):
    edges = np.array([*((node, node + 1) for node in range(size - 1)), (0, 30), (5, 5), (5, 5)])
    features = np.random.default_rng(0).normal(size=(size, 100)).round(3)
    ogb(folder / name, "sales_ranking", edges, features, np.arange(size) % 3, np.split(np.arange(size), [20, 30]))


def arxiv(folder, size=60):
    features, parts = np.random.default_rng(0).normal(size=(size, 128)).round(3), np.split(np.arange(size), [30, 45])
    ogb(folder / "ogbn_arxiv", "time", edge_list(size), features, np.arange(size) % 4, parts)
    write_rows(folder / "ogbn_arxiv/raw/node_year.csv.gz", 2010 + np.arange(size) % 10)
    split = {name: ids.tolist() for name, ids in zip(("train", "valid", "test"), parts, strict=True)}
    np.save(place(folder / "arxiv-year/arxiv-year-splits.npy"), np.array([split] * 5, object))


def _program(rng, size):
    edges = np.unique(np.sort(edge_list(size), axis=1)[:, ::-1], axis=0)
    features = rng.integers(0, 10**9, (size, 140)).astype(np.float32)
    return {"node_feat": features, "node_opcode": rng.integers(1, 121, size).astype(np.uint8), "edge_index": edges}


def layout_file(path, configs=12, configurable=3, seed=0, distinct=True):
    """The runtime grows with the first slot of the first configurable node, and overflows 32 bits."""
    rng = np.random.default_rng(seed)
    features = rng.integers(-1, 6, (configs if distinct else 1, configurable, 18)).astype(np.float32)
    features = np.broadcast_to(features, (configs, configurable, 18)).copy()
    runtimes = 7 * 10**10 + 100 * features[:, 0, 0].astype(np.int64) + rng.permutation(configs) % 50
    np.savez_compressed(
        place(path),
        **_program(rng, configurable + 9),
        node_config_ids=np.arange(configurable)[::-1] + 2,
        node_config_feat=features,
        config_runtime=runtimes * (path.parent.name != "test"),
    )


def tpugraphs_layout(folder):
    root = folder / "tpugraphs/npz/layout/xla/random"
    for seed, name in enumerate(["train/a", "train/b", "valid/c", "test/d"]):
        layout_file(root / f"{name}.npz", seed=seed)
    for name in ("train/same", "valid/same"):
        layout_file(root / f"{name}.npz", distinct=False)
    place(folder / "tpugraphs/eval_indices/xla_random.json").write_text('{"c": [7, 2, 2, 11]}')


def tpugraphs_tile(folder):
    rng = np.random.default_rng(0)
    for part, size, configs in [("train", 2, 2), ("train", 9, 20), ("valid", 7, 20), ("test", 7, 9)]:
        np.savez_compressed(
            place(folder / f"tpugraphs/npz/tile/xla/{part}/kernel_{size}.npz"),
            **_program(rng, size),
            config_feat=rng.integers(0, 512, (configs, 24)).astype(np.float32),
            config_runtime=rng.integers(100, 200, configs) * (part != "test"),
            config_runtime_normalizers=np.full(configs, 1 if part == "test" else 150),
        )


def city(folder):
    parts = {"train_mask": torch.arange(6), "valid_mask": torch.arange(20) // 4 == 2, "test_mask": torch.arange(12, 20)}
    edges = torch.stack([torch.arange(19), torch.arange(1, 20)])
    others = {"node_features_augmented": torch.randn(20, 37), "edge_indices": torch.cat([edges, edges.flip(0)], 1)}
    for name, tensor in (parts | others | {"10-chunk_16-hop_node_labels": torch.arange(20) % 10}).items():
        torch.save(tensor, place(folder / f"city-networks/paris/{name}.pt"))


WRITERS = {
    "city-networks": city,
    "roman-empire": platonov,
    "amazon-ratings": lambda folder: platonov(folder, "amazon_ratings"),
    "questions": lambda folder: platonov(folder, "questions"),
    "peptides-func": peptides_func,
    "peptides-struct": peptides_struct,
    "pascalvoc-sp": lambda folder: superpixels(folder, "voc", [0, 3, 20]),
    "coco-sp": lambda folder: superpixels(folder, "coco", [0, 11, 13, 90]),
    "pcqm4mv2": pcqm4mv2,
    "pcqm-contact": pcqm_contact,
    "cluster": cluster,
    "ogbn-products": products,
    "ogbn-arxiv": arxiv,
    "arxiv-year": arxiv,
    "tpugraphs-layout": tpugraphs_layout,
    "tpugraphs-tile": tpugraphs_tile,
}
