"""Predictions for a library of molecules, a chunk at a time. Workers share the chunks, and nothing is cached."""

import io
import multiprocessing
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr
from functools import partial
from itertools import chain, islice, tee
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from joblib import cpu_count

from zoo.automl.predictors.models import weighted_members
from zoo.automl.predictors.tables import count_new_elements, molecule_marks, prediction_table, warn_of_new_elements
from zoo.datasets.catalog import CUSTOM_DATA
from zoo.datasets.custom.adapters import smiles as adapter
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.custom.table import Table
from zoo.datasets.dataset import Dataset
from zoo.datasets.diagnostics import Diagnostics
from zoo.datasets.molecules import VOCABULARIES, fault_of, users_molecule
from zoo.datasets.splits import Split
from zoo.datasets.tasks.base import Task
from zoo.nn.model import Model, head_inputs
from zoo.nn.prepared.preprocessing import Preprocessed
from zoo.nn.prepared.requirements import Requirements
from zoo.runs.predictors.card import Card
from zoo.runs.predictors.network import NetworkPredictor
from zoo.runs.predictors.predictor import Predictor, Query
from zoo.spectral.per_graph import Placement
from zoo.trainers.source import Step
from zoo.utils.cache import concatenate, hashes_of, temporary_entries
from zoo.utils.console import SECONDS_BETWEEN_LOG_LINES, note
from zoo.utils.devices import memory_advice
from zoo.utils.errors import ZooError
from zoo.utils.pool import Pool, using_threads

CHUNK_ROWS = 500
# On the CPU, the states of about this many atoms stay in the processor's cache.
BATCH_ATOMS = 3000
FEWEST_CHUNKS_FOR_WORKERS = 3
MOST_WORKERS = 16
# A worker grows by about a kilobyte for each molecule, so a new one takes over after this many chunks.
CHUNKS_PER_WORKER = 40
# What a model's signature says if it reads molecules.
MOLECULES = {
    **VOCABULARIES,
    "level": "graph",
    "marked": False,
    "in_dim": len(VOCABULARIES["categories"]),
    "edge_dim": len(VOCABULARIES["edge_categories"]),
}

Steps = dict[tuple[Requirements, str], list[Step]]
"""A chunk's batches, for each set of requirements and each precision that a network has."""


class Answers(NamedTuple):
    """The weighted sum of some members' predictions for the readable molecules of a chunk."""

    predictions: np.ndarray | float
    states: np.ndarray | None = None


class Chunk(NamedTuple):
    errors: list[str]
    """For each SMILES, why it cannot be read, or an empty string."""
    marks: dict[str, np.ndarray]
    answers: Answers
    steps: Steps
    """For the networks, unless the worker has run them too."""


def screen(predictor: Predictor, source: Any, options: CustomOptions, query: Query) -> Iterator[pd.DataFrame]:
    """Yield the predictions for a file, table or list of SMILES, in their order. Bad rows are refused at the end."""
    card = predictor.card
    task = card.make_task()
    card.check_signature(card.signature.model_copy(update=MOLECULES), "This data")
    members = list(weighted_members(predictor))
    networks = [(member, weight) for member, weight in members if isinstance(member, NetworkPredictor)]
    models = [(member.model.to(member.device), weight) for member, weight in networks]
    baselines = [(member, weight) for member, weight in members if not isinstance(member, NetworkPredictor)]
    run_networks = partial(_run_networks, models, task, query.embeddings)
    preparation = _Preparation(card, options, baselines, [model for model, _ in models], run_networks)
    tables = adapter.open_smiles(source, options, Diagnostics(), CHUNK_ROWS)
    findings = _Findings(options)
    for table, chunk in _prepare_chunks(tables, options.smiles, preparation):
        findings.add(table, chunk)
        if findings.unreadable and not options.skip_bad:
            continue
        readable = chunk.errors.count("")
        filled = chunk if readable else preparation(["C"])  # a chunk without a molecule takes its columns from methane
        predictions, states = run_networks(filled.answers, filled.steps) if filled.steps else filled.answers
        yield prediction_table(
            predictor,
            task,
            {"id": adapter.molecule_ids(table, options)},
            np.asarray(predictions)[:readable],
            query,
            {name: column[:readable] for name, column in filled.marks.items()},
            None if states is None else states[:readable],
            np.array(chunk.errors, object) if options.skip_bad else None,
        )
    findings.report(table)


class _Findings:
    """What the chunks have shown about the library."""

    def __init__(self, options: CustomOptions) -> None:
        self._options = options
        self.unreadable: list[adapter.Unreadable] = []
        self._extended: list[int] = []
        self._ids: list[np.ndarray] = []
        """For each chunk, the hashes of its ids and their lines."""
        self._count = 0
        self._with_new_elements = 0
        self._logged = time.monotonic()

    def add(self, table: Table, chunk: Chunk) -> None:
        options = self._options
        self._with_new_elements += count_new_elements(chunk.marks)
        for line, smiles, error in zip(table.lines, table.names(options.smiles), chunk.errors, strict=True):
            if error:
                self.unreadable.append(adapter.Unreadable(line, smiles, error))
            elif "|" in smiles:
                self._extended.append(line)
        if options.id in table:
            self._ids.append(np.stack([hashes_of(table.names(options.id)).view(np.int64), table.lines]))
        self._count += len(table)
        if time.monotonic() - self._logged > SECONDS_BETWEEN_LOG_LINES:
            self._logged = time.monotonic()
            note(f"{self._count:,} molecules so far")

    def report(self, table: Table) -> None:
        """Refuse unreadable rows and repeated ids, or else print the notes and warnings."""
        options = self._options
        if len(self.unreadable) == self._count:
            raise adapter.refusal_of(table, options, self.unreadable, None)
        if self.unreadable and not options.skip_bad:
            raise adapter.refusal_of(table, options, self.unreadable, "--skip-bad")
        if self._ids:
            hashes, lines = np.hstack(self._ids)
            is_repeated = pd.Index(hashes).duplicated()
            if is_repeated.any():
                raise ZooError(f"{table.place(lines[is_repeated.argmax()], options.id)}: this id is there twice.")
        adapter.warn_of_unreadable(table, options, self.unreadable)
        adapter.warn_of_extensions(table, options, self._extended)
        table.diagnostics.print()
        warn_of_new_elements(self._with_new_elements)


class _Preparation:
    """Turns a list of SMILES into the baselines' answers and the networks' steps. On the CPU it runs those too.

    Graphs and fingerprints are made once for all members, and spectra once for all that need the same.
    """

    def __init__(
        self,
        card: Card,
        options: CustomOptions,
        baselines: Sequence[tuple[Predictor, float]],
        models: Sequence[Model],
        run_networks: Callable[[Answers, Steps], Answers],
    ) -> None:
        self._card, self._task, self._options, self._baselines = card, card.make_task(), options, baselines
        self._needs = list(dict.fromkeys(map(_needs_of, models)))
        self._is_on_cpu = all(Placement.of(model).device.type == "cpu" for model in models)
        self._run_networks = run_networks if self._is_on_cpu else None

    def __call__(self, smiles: list[str]) -> Chunk:
        pieces = [users_molecule(text, canonical=True) for text in smiles]
        errors = ["" if piece["read"][0] else fault_of(text) for piece, text in zip(pieces, smiles, strict=True)]
        if all(errors):
            return Chunk(errors, {}, Answers(0.0), {})
        arrays = concatenate(pieces)
        labels = self._task.no_labels(errors.count(""))
        readable = np.array(smiles, object)[arrays["read"]]
        data = Dataset.packed(
            arrays | {"labels": labels}, (), self._task, True, is_custom=True, smiles=readable, **VOCABULARIES
        )
        marks = molecule_marks(self._card, data, arrays["parent"])
        answers, steps = self._run_baselines(data), {needs: self._steps(data, *needs) for needs in self._needs}
        if self._run_networks:
            return Chunk(errors, marks, self._run_networks(answers, steps), {})
        return Chunk(errors, marks, answers, steps)

    def _run_baselines(self, data: Dataset) -> Answers:
        if not self._baselines:
            return Answers(0.0)
        problem, none = CustomProblem(data, CUSTOM_DATA, self._options), data.items[:0]
        with temporary_entries():
            found = [
                weight * member.predictions(problem, Split(none, none, data.items), data.items)
                for member, weight in self._baselines
            ]
        data.memo.clear()
        return Answers(np.sum(found, 0))

    def _steps(self, data: Dataset, needs: Requirements, dtype: str) -> list[Step]:
        """Decompose on the CPU, as a forked worker cannot use CUDA."""
        preprocessed = Preprocessed(data.graphs, needs, Placement(torch.device("cpu"), dtype))
        count = min(len(data), 1 + data.graphs.num_nodes // BATCH_ATOMS) if self._is_on_cpu else 1
        return [Step(preprocessed.batch(ids), data.inputs(ids), None) for ids in np.array_split(data.items, count)]


def _needs_of(model: Model) -> tuple[Requirements, str]:
    return model.requirements(), Placement.of(model).dtype


def _run_networks(
    models: Sequence[tuple[Model, float]], task: Task, embeddings: bool, answers: Answers, steps: Steps
) -> Answers:
    """Add the networks' answers. The `embeddings` are those of the first."""
    predictions, states = answers
    for model, weight in models:
        device, outputs = Placement.of(model).device, []
        reading = head_inputs(model, embeddings and states is None)
        with torch.no_grad(), memory_advice("Leave out the largest molecules."), reading as read:
            for step in steps[_needs_of(model)]:
                moved = step.to(device)
                outputs.append(model(moved.graph, **moved.inputs).cpu())
        predictions = predictions + weight * task.predictions(torch.cat(outputs))
        states = torch.cat(read).numpy() if read else states
    return Answers(predictions, states)


def _prepare_chunks(tables: Iterator[Table], column: str, preparation: _Preparation) -> Iterator[tuple[Table, Chunk]]:
    """Prepare each table's molecules, in worker processes if there are enough of them."""
    first, workers = list(islice(tables, FEWEST_CHUNKS_FOR_WORKERS)), min(cpu_count(), MOST_WORKERS)
    tables = chain(first, tables)
    if len(first) < FEWEST_CHUNKS_FOR_WORKERS or workers == 1 or multiprocessing.current_process().daemon:
        yield from ((table, preparation(table.names(column).tolist())) for table in tables)
        return
    for table in tables:
        kept, sent = tee(chain([table], islice(tables, workers * CHUNKS_PER_WORKER - 1)))
        lists = (own.names(column).tolist() for own in sent)
        # Forked workers need not import PyTorch. They inherit the one thread, too.
        with using_threads(1), Pool([preparation] * workers, forks=True) as pool:
            yield from zip(kept, map(pickle.loads, pool.map(_prepare_in_worker, lists)), strict=True)


def _prepare_in_worker(preparation: _Preparation, smiles: list[str]) -> bytes:
    """Return the pickled chunk. Sent as they are, its tensors would each take a file descriptor."""
    with redirect_stderr(io.StringIO()), using_threads(1):  # no progress bars of its own
        return pickle.dumps(preparation(smiles))
