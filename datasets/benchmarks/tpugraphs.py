"""TPUGraphs (Phothilimthana et al. 2023), from the public .npz files.

Edges are as published, from the consumer of a value to its producer. The first feature column is the opcode.
"""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from zoo.datasets.benchmarks.pickles import read_array_header
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import LayoutOptions, TileOptions
from zoo.datasets.pieces import Piece, piece
from zoo.datasets.ranking import RankingDataset
from zoo.datasets.splits import Split
from zoo.datasets.tasks.ranking import ConfigRanking
from zoo.utils.cache import cached
from zoo.utils.console import note, track
from zoo.utils.paths import cache_folder, is_offline

ARCHIVES = "http://download.tensorflow.org/data/tpu_graphs/v0"
EVAL_INDICES = (
    "https://github.com/google-research-datasets/tpu_graphs/raw/main/tpu_graphs/baselines/layout/eval_indices"
)
PARTS = ("train", "valid", "test")
TEST_FILES = {
    "layout:xla:default": 8,
    "layout:xla:random": 8,
    "layout:nlp:default": 17,
    "layout:nlp:random": 17,
    "tile:xla": 844,
}
OPCODES = 121
EXTREMES = 100
VALIDATION_CONFIGS = 1000
CHUNK_BYTES = 16_000_000


class GraphFile(NamedTuple):
    path: Path
    name: str
    """The competition's id."""
    part: str
    indices: list[int] | None
    """The configurations that validation officially uses."""


def layout(name: str, options: LayoutOptions, files: RawFiles) -> Dataset:
    chosen = [
        c
        for c in TEST_FILES
        if c.startswith("layout:" if options.collection == "all" else f"layout:{options.collection}")
    ]
    dataset = _load(chosen, options, files, ConfigRanking("graph", 1, "kendall-tau", "hinge", (1, 10, 100)))
    return dataset if options.collection == "all" else dataset.with_protocol_changes(f"{options.collection} alone")


def tile(name: str, options: TileOptions, files: RawFiles) -> Dataset:
    dataset = _load(["tile:xla"], options, files, ConfigRanking("graph", 1, "top5-slowdown", "hinge", (1, 5, 10)))
    return replace(dataset, submitted=5)


def _folder(collection: str, part: str) -> str:
    return f"npz/{collection.replace(':', '/')}/{part}"


def _list(collections: list[str], files: RawFiles) -> list[GraphFile]:
    """List the files on disk, training ones first. A user's own selection of files starts no download."""

    def present(collection: str, part: str) -> list[Path]:
        roots = (files.folder / root / _folder(collection, part) for root in ("tpugraphs", "tpugraphs/npz_all"))
        return next((sorted(folder.glob("*.npz")) for folder in roots if folder.is_dir()), [])

    lacking = [collection for collection in collections if not present(collection, "train")]
    has_whole = any(len(present(c, "test")) == TEST_FILES[c] for c in collections if c not in lacking)
    name = "+".join(collections).replace(":", "-")
    if lacking == collections or files.is_unfinished(name) or (lacking and has_whole and not is_offline()):
        with files.downloading(name):
            for collection, part in product(lacking, reversed(PARTS)):  # training files come last, and mark the end
                url = f"{ARCHIVES}/npz_{collection.replace(':', '_')}_{part}.tar"
                files.unpacked(f"tpugraphs/{_folder(collection, part)}", url, _folder(collection, part))
    listed = []
    for part in PARTS:
        for collection in collections:
            paths = present(collection, part)
            if part == "train" and not paths:
                short_name = collection.removeprefix("layout:")
                note(f"There are no training files of {short_name}; --set data.collection={short_name} downloads them.")
            whole = len(paths) == TEST_FILES[collection] if part == "test" else bool(paths)
            files.expect(whole, f"{collection} has {len(paths)} {part} files")
            official = {}
            if paths and part == "valid" and collection.startswith("layout"):
                file = "{1}_{2}.json".format(*collection.split(":"))
                official = json.loads(
                    files.file(f"tpugraphs/eval_indices/{file}", f"{EVAL_INDICES}/{file}").read_bytes()
                )
            listed += [GraphFile(path, f"{collection}:{path.stem}", part, official.get(path.stem)) for path in paths]
    files.opened(files.folder / "tpugraphs")
    return listed


def _load(collections: list[str], options: TileOptions, files: RawFiles, task: ConfigRanking) -> RankingDataset:
    listed = _list(collections, files)

    def build() -> Iterator[Piece]:
        for file in track(listed, "Packing graphs", len(listed)):
            try:
                yield from _read(file, options.max_configs)
            except (KeyError, zipfile.BadZipFile, EOFError) as error:
                raise ValueError(f"{file.path}: {error}") from error

    arrays = cached(
        cache_folder(), "datasets", (options.max_configs, *(field for file in listed for field in file)), build
    )
    split = Split.consecutive([sum(file.part == part for file in listed) for part in PARTS])
    names = tuple(file.name for file in listed)
    return RankingDataset.packed(
        arrays,
        (split,),
        task,
        False,
        categories=(OPCODES,),
        arrays=arrays,
        names=names,
        step_configs=options.step_configs,
    )


def _read(file: GraphFile, max_configs: int) -> Iterator[Piece]:
    is_tile = file.name.startswith("tile")
    with np.load(file.path) as arrays:
        opcodes, features, edges = arrays["node_opcode"], arrays["node_feat"], arrays["edge_index"]
        runtimes = arrays["config_runtime"] / (arrays["config_runtime_normalizers"] if is_tile else 1)
        configurable = np.arange(len(opcodes)) if is_tile else arrays["node_config_ids"]
    if file.part == "train":
        chosen = subsample(runtimes, max_configs)
    elif file.part == "valid" and not is_tile:
        chosen = np.array(file.indices or range(min(len(runtimes), VALIDATION_CONFIGS)))
    else:
        chosen = np.arange(len(runtimes))

    configs = _read_rows(
        file.path, "config_feat" if is_tile else "node_config_feat", chosen, np.float32 if is_tile else np.int8
    )
    configs = configs[:, None] if is_tile else configs[:, np.argsort(configurable)]
    hashes = np.array([xxhash.xxh3_64_intdigest(config.tobytes()) for config in configs], np.uint64)
    yield piece(
        len(opcodes),
        edges[:, 0],
        edges[:, 1],
        node_values=np.column_stack([np.where(opcodes < OPCODES, opcodes, 0), features]).astype(np.float32),
        marked=np.isin(np.arange(len(opcodes)), configurable),
        labels=runtimes[chosen],
        configs=configs.reshape(-1, configs.shape[2]),
        config_shapes=np.array([configs.shape[:2]]),
        config_kinds=np.unique(hashes, return_inverse=True)[1],
    )


def subsample(runtimes: np.ndarray, count: int) -> np.ndarray:
    """Keep the fastest and the slowest configurations, and a random sample of the others that favours fast ones."""
    if len(runtimes) <= count:
        return np.arange(len(runtimes))
    order = np.argsort(runtimes, kind="stable")
    score_of = np.linspace(1, 0, len(order)) + np.random.default_rng(0).gumbel(size=len(order))
    score_of[:EXTREMES] = score_of[-EXTREMES:] = np.inf
    return np.sort(order[np.argsort(-score_of)[:count]])


def _read_rows(path: Path, key: str, chosen: np.ndarray, dtype: type) -> np.ndarray:
    """Read some rows of a deflated array, which can inflate to gigabytes and is never held whole."""
    with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as stream:
        (count, *row_shape), fortran_order, stored = read_array_header(stream)
        if fortran_order or chosen.max() >= count:
            raise ValueError(f"{key} of {path} is not in C order, or has too few rows")
        rows: np.ndarray = np.empty((len(chosen), *row_shape), dtype)
        row_bytes = stored.itemsize * int(np.prod(row_shape))
        step = max(1, CHUNK_BYTES // max(row_bytes, 1))
        for start in range(0, int(chosen.max()) + 1, step):
            size = min(step, count - start)
            chunk = np.frombuffer(stream.read(size * row_bytes), stored).reshape(size, *row_shape)
            inside = (chosen >= start) & (chosen < start + size)
            rows[inside] = wanted = chunk[chosen[inside] - start]
            if not np.array_equal(rows[inside], wanted):
                raise ValueError(f"{key} of {path} holds values that no configuration has")
    return rows
