"""Predictions for a library of molecules, a chunk at a time. Workers share the chunks, and nothing is cached."""

import io
import multiprocessing
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from joblib import cpu_count
from joblib.externals.loky.backend import get_context
from torch.utils.data import DataLoader

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset
from zoo.datasets.grouping import hashes_of
from zoo.datasets.molecules import VOCABULARIES, fault_of, users_molecule
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.from_smiles import open_smiles, unreadable, warn_of_extensions, warn_of_unreadable
from zoo.datasets.tasks.base import Task
from zoo.experiment.origin import Origin
from zoo.experiment.predictions import as_table, embedding_columns, head_inputs
from zoo.nn.model import Model
from zoo.prepared.preprocessing import Preprocessed
from zoo.spectral.placement import Placement
from zoo.storage.cache import concatenate
from zoo.storage.tables import Table
from zoo.system.console import SECONDS_BETWEEN_LOG_LINES, note
from zoo.system.devices import memory_advice
from zoo.trainers.source import Step

CHUNK_ROWS = 500
# On the CPU, the states of about this many atoms stay in the processor's cache.
BATCH_ATOMS = 3000
FEWEST_CHUNKS_FOR_WORKERS = 3
MOST_WORKERS = 16
# A worker grows by about a kilobyte for each molecule, so a new one takes over after this many chunks.
CHUNKS_PER_WORKER = 40
FORKS = sys.platform == "linux"
MOLECULES = VOCABULARIES | {"level": "graph", "marked": False}
MOLECULES |= {"in_dim": len(VOCABULARIES["categories"]), "edge_dim": len(VOCABULARIES["edge_categories"])}

Outputs = tuple[np.ndarray, dict[str, np.ndarray]]


class Prepared(NamedTuple):
    faults: list[str]
    """For each SMILES, why it cannot be read, or an empty string."""
    steps: list[Step]
    outputs: Outputs | None = None
    """Of the steps, in their place, if the worker ran the model."""


class _Preparation(torch.utils.data.Dataset):
    def __init__(self, task: Task, model: Model, predict: Callable[[list[Step]], Outputs]) -> None:
        self._task, self._needs, self._placement = task, model.requirements(), Placement.of(model)
        # Only a forked worker has the model, and the plugin that defines it, without pickling.
        self._predict = predict if FORKS and self._placement.device.type == "cpu" else None

    def __getitem__(self, smiles: list[str]) -> Prepared:
        pieces = [users_molecule(text, canonical=True) for text in smiles]
        faults = ["" if piece["read"][0] else fault_of(text) for piece, text in zip(pieces, smiles, strict=True)]
        if all(faults):
            return Prepared(faults, [])
        arrays = concatenate(pieces) | {"labels": np.zeros(0)}
        data = Dataset.packed(arrays, (), self._task, True, **VOCABULARIES)
        preprocessed, ids = Preprocessed(data.graphs, self._needs, self._placement), np.arange(len(data))
        count = min(len(ids), 1 + data.graphs.num_nodes // BATCH_ATOMS) if self._placement.device.type == "cpu" else 1
        steps = [Step(preprocessed.batch(part), data.inputs(part), None) for part in np.array_split(ids, count)]
        return Prepared(faults, [], self._predict(steps)) if self._predict else Prepared(faults, steps)


def _silence(worker: int) -> None:
    """Or each would draw its own progress bars."""
    sys.stderr = io.StringIO()


def _unchanged(prepared: Any) -> Any:
    return prepared


def _prepared(tables: Iterator[Table], column: str, preparation: _Preparation) -> Iterator[tuple[Table, Prepared]]:
    first, waiting = list(islice(tables, FEWEST_CHUNKS_FOR_WORKERS)), deque[Table]()

    def lists() -> Iterator[list[str]]:
        for table in chain(first, tables):
            waiting.append(table)
            yield table.text(column).tolist()

    def from_workers(chunks: Iterator[list[str]]) -> Iterator[Prepared]:
        for chunk in chunks:
            # Unlike spawn, loky does not run the user's script again in each worker.
            yield from DataLoader(
                preparation,
                None,
                sampler=chain([chunk], islice(chunks, workers * CHUNKS_PER_WORKER - 1)),
                num_workers=workers,
                collate_fn=_unchanged,
                worker_init_fn=_silence,
                multiprocessing_context="fork" if FORKS else get_context("loky"),
                generator=torch.Generator(),
            )

    workers, threads = min(cpu_count(), MOST_WORKERS), torch.get_num_threads()
    found: Iterable[Prepared] = map(preparation.__getitem__, lists())
    if len(first) == FEWEST_CHUNKS_FOR_WORKERS and workers > 1 and not multiprocessing.current_process().daemon:
        found = from_workers(lists())
        torch.set_num_threads(max(1, threads // 2))  # the workers keep the other cores busy
    try:
        yield from ((waiting.popleft(), prepared) for prepared in found)
    finally:
        torch.set_num_threads(threads)


def screen(model: Model, origin: Origin, source: Any, options: OwnOptions, embeddings: bool) -> Iterator[pd.DataFrame]:
    """The predictions for a file, table or list of SMILES, in their order. Unreadable rows are refused at the end."""
    task, predict = origin.task(), partial(_outputs, model, embeddings)
    origin.check_fit(origin.signature.model_copy(update=MOLECULES), "This data")
    bad, extended, seen, count, said = list[Any](), list[int](), list[np.ndarray](), 0, time.monotonic()
    tables, preparation = open_smiles(source, options, CHUNK_ROWS), _Preparation(task, model, predict)
    for table, (faults, steps, found) in _prepared(tables, options.smiles, preparation):
        smiles, count = table.text(options.smiles), count + len(table)
        rows = list(zip(table.cells.index, smiles, faults, strict=True))
        bad += [row for row in rows if row[2]]
        extended += [line for line, text, fault in rows if "|" in text and not fault]
        if options.id in table:
            seen.append(np.stack([hashes_of(table.text(options.id), 0).view(np.int64), table.cells.index]))
        if options.skip_bad or not bad:
            if not (kept := faults.count("")):  # a chunk without a molecule takes its columns from methane
                _, steps, found = preparation[["C"]]
            outputs, states = found or predict(steps)
            outputs, states = outputs[:kept], {name: column[:kept] for name, column in states.items()}
            ids = {"id": table.typed(options.id) if options.id in table else smiles}
            marks = np.array(faults, object) if options.skip_bad else None
            yield as_table(task, origin.schema, ids, torch.from_numpy(outputs), states, marks)
        if time.monotonic() - said > SECONDS_BETWEEN_LOG_LINES:
            said = time.monotonic()
            note(f"{count:,} molecules so far")
    if bad and (len(bad) == count or not options.skip_bad):
        raise unreadable(table, options, bad, "--skip-bad" if len(bad) < count else None)
    _finish(table, options, [line for line, _, _ in bad], extended, seen)


def _outputs(model: Model, embeddings: bool, steps: list[Step]) -> Outputs:
    device = Placement.of(model).device
    with torch.no_grad(), memory_advice("Leave out the largest molecules."), head_inputs(model, embeddings) as states:
        outputs = [model(moved.graph, **moved.inputs).cpu() for step in steps for moved in [step.to(device)]]
    return torch.cat(outputs).numpy(), embedding_columns(states)


def _finish(table: Table, options: OwnOptions, bad: list[int], extended: list[int], seen: list[np.ndarray]) -> None:
    """Say what was found in all the chunks. `seen` has the hashes of the ids, and their lines."""
    if seen and (repeated := pd.Index((ids := np.hstack(seen))[0]).duplicated()).any():
        raise ZooError(f"{table.place(ids[1, repeated.argmax()], options.id)}: this id is there twice.")
    warn_of_unreadable(table, options, bad)
    warn_of_extensions(table, options, extended)
    for line in (*dict.fromkeys(table.remarks.notes), *(f"Warning: {text}" for text in table.remarks.warnings)):
        note(line)
