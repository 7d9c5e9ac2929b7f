"""A graph with the shape of ogbn-products, or a share of it, written in OGB's raw format.

Its 600 communities differ in size and in how much they mix, its degrees have a heavy tail, and its node ids say
nothing of either. A community decides its nodes' class, which the features show only faintly.
"""

import gzip

import numpy as np

from zoo.datasets.benchmarks.ogb_nodes import SOURCES

PRODUCTS = SOURCES["products"]
COMMUNITIES = 600
TRAINING_SHARE, VALIDATION_SHARE = 196_615 / PRODUCTS.nodes, 39_323 / PRODUCTS.nodes
CHUNK = 2_000_000


def community_graph(nodes, edges, rng):
    """Each node's community, and exactly `edges` distinct undirected edges, each once."""
    sizes = rng.lognormal(0, 0.5, COMMUNITIES)
    community = np.sort(rng.choice(COMMUNITIES, nodes, p=sizes / sizes.sum()))
    mixing = rng.uniform(0.002, 0.15, COMMUNITIES)
    stubs = np.repeat(np.arange(nodes, dtype=np.int32), np.ceil(4 * rng.lognormal(0, 0.9, nodes)).astype(int))
    starts, counts = np.searchsorted(community[stubs], np.arange(COMMUNITIES)), np.bincount(community[stubs])

    def draw():
        sources, anywhere = stubs[rng.integers(len(stubs), size=(2, CHUNK))]
        own = community[sources]
        leaves = rng.random(CHUNK) < np.sqrt(mixing[own] * mixing[community[anywhere]]) * mixing[own] / 0.1
        targets = np.where(leaves, anywhere, stubs[starts[own] + rng.integers(counts[own])])
        return (np.minimum(sources, targets).astype(np.int64) * nodes + np.maximum(sources, targets))[
            sources != targets
        ]

    keys = np.zeros(0, np.int64)
    while len(keys) < edges:
        keys = np.concatenate([keys, *(draw() for _ in range(1 + int(1.3 * (edges - len(keys))) // CHUNK))])
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1) > 0]
    keys = np.delete(keys, rng.choice(len(keys), len(keys) - edges, replace=False))
    new_id = rng.permutation(nodes).astype(np.int32)
    return community[np.argsort(new_id)], np.column_stack([new_id[keys // nodes], new_id[keys % nodes]])


def _text(table):
    """CSV of integers below 10⁷, or of floats between −10 and 10. pandas would take many minutes over it."""
    is_float = table.dtype.kind == "f"
    numbers = (np.abs(table) * 1e6 if is_float else table).astype(np.int32)[..., None]
    powers = 10 ** np.arange(6, -1, -1, dtype=np.int32)
    cells = np.zeros((*table.shape, 10), np.uint8)
    cells[..., [1, *range(3, 9)]] = (numbers // powers % 10 + ord("0")) * (
        is_float | (numbers >= powers) | (powers == 1)
    )
    cells[..., 0], cells[..., 2] = ord("-") * (table < 0), ord(".") * is_float
    cells[..., 9], cells[:, -1, 9] = ord(","), ord("\n")
    return cells[cells > 0].tobytes()


def _write(path, tables):
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(path, "wb", compresslevel=1) as file:
        for table in tables:
            for part in np.array_split(table.reshape(len(table), -1), 1 + table.size // CHUNK):
                file.write(_text(part))


def write_products(data_dir, share):
    """Does nothing if the files are there."""
    folder, rng = data_dir / "ogbn_products", np.random.default_rng(0)
    if (folder / "RELEASE_v1.txt").exists():
        return
    nodes, count = round(share * PRODUCTS.nodes), round(share * PRODUCTS.edges)
    community, edges = community_graph(nodes, count, rng)
    labels, means = community % PRODUCTS.classes, rng.normal(0, 0.1, (PRODUCTS.classes, PRODUCTS.features))
    chunks = np.array_split(labels, 1 + nodes // 20_000)
    _write(folder / "raw/node-feat.csv.gz", (rng.normal(means[chunk]).clip(-9, 9) for chunk in chunks))
    _write(folder / "raw/edge.csv.gz", [edges])
    _write(folder / "raw/node-label.csv.gz", [labels])
    for name, number in [("node", nodes), ("edge", count)]:
        (folder / f"raw/num-{name}-list.csv.gz").write_bytes(gzip.compress(f"{number}\n".encode()))
    parts = np.split(np.arange(nodes), np.rint(nodes * np.cumsum([TRAINING_SHARE, VALIDATION_SHARE])).astype(int))
    for name, ids in zip(("train", "valid", "test"), parts, strict=True):
        _write(folder / "split" / PRODUCTS.split / f"{name}.csv.gz", [ids])
    (folder / "RELEASE_v1.txt").write_text("Synthetic: not the real ogbn-products.\n")
