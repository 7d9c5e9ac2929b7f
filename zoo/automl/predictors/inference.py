"""Predicting and scoring, where the data is custom or the model comes from a comparison or is no network."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from zoo.automl.predictors.known_labels import check_history, with_stored_labels
from zoo.automl.predictors.links import pair_tables, top_tables
from zoo.automl.predictors.splits import known_parts, other_folds, split_for_predicting, split_for_scoring
from zoo.automl.predictors.tables import marks_of, prediction_table
from zoo.datasets.catalog import CUSTOM_DATA, is_unnamed
from zoo.datasets.custom.checks import check_parts
from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.custom.files import Files
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.preprocessor import CustomPreprocessor
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.custom.read import read_for_model, read_problem, standard_form
from zoo.datasets.custom.splitters import make_splits
from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import LabelUse
from zoo.datasets.splits import Split, parts_of
from zoo.runs.predictors.card import Card
from zoo.runs.predictors.evaluation import make_report
from zoo.runs.predictors.observed_labels import in_order
from zoo.runs.predictors.predictor import Predictor, Query
from zoo.utils.cache import digest, temporary_entries
from zoo.utils.errors import ZooError


def read_for_card(card: Card, data: Any, query: Query, labels: LabelUse) -> CustomProblem:
    """Read a named dataset, custom data, or with None the training data, as the model's training data was read."""
    is_new = data is not None
    if data is None and is_unnamed(card.dataset) and not card.files:
        raise ZooError(
            "This checkpoint names no files, as it was saved to share or its data came from Python. Pass the data."
        )
    if data is None:
        data = Files.of(card.files) if is_unnamed(card.dataset) else card.dataset
    options = card.data_options(data if isinstance(data, str) else CUSTOM_DATA, query.data_settings, is_new)
    if isinstance(data, str | Dataset):
        return read_problem(data, options, query.data_dir)
    return read_for_model(data, options, card.make_task(), CustomPreprocessor.of(card.encoder), labels)


def read_with_known_labels(predictor: Predictor, data: Any, query: Query) -> tuple[CustomProblem, Split]:
    """Read data, with the labels that the model holds filled in. Return also the split whose labels it observes."""
    card = predictor.card
    problem = read_for_card(card, data, query, predictor.label_use)
    return with_stored_labels(card, problem, split_for_predicting(card, problem), predictor.reads_labels)


def evaluate(predictor: Predictor, data: Any, query: Query) -> dict[str, Any]:
    """Score a model on the labelled items that it has not seen, as `Predictor.evaluate` describes."""
    card = predictor.card
    problem = read_for_card(card, data, query, "required")
    split = split_for_scoring(card, problem)
    if predictor.reads_labels:
        check_history(card, problem)
    problem = problem.for_scoring(split, *other_folds(problem, split))
    dataset = card.encode(problem)
    parts = {"val": split.val, **dataset.test_parts(split)}
    has_stored_val = card.cross_validated or card.val_is_held_out
    if has_stored_val:  # its own validation items have shaped the model
        known = known_parts(card, problem)
        parts["val"] = split.val if known is None else split.val[known[split.val] < 0]
    if dataset.is_custom:
        check_parts(replace(dataset, splits=(Split(split.train[:0], parts["val"], split.test),)))
    dataset.diagnostics.print()
    scores = predictor.scores(*with_stored_labels(card, problem, split, predictor.reads_labels), parts)
    if has_stored_val and _is_training_data(card, problem):
        scores["val"] = card.scores.get("val", {}) | {dataset.metric: card.val}
    return make_report(predictor.name, problem.name, dataset, split, card.split_number(dataset), scores)


def prediction_tables(predictor: Predictor, data: Any, query: Query) -> Iterator[pd.DataFrame]:
    """Yield the table of `Predictor.predict` in chunks. Molecules are screened, and all other data is read whole."""
    card = predictor.card
    _check_query(predictor, query)
    is_new = not (data is None or isinstance(data, str))
    with temporary_entries() if is_new else nullcontext():
        if is_new and not (isinstance(data, Dataset) or card.signature.row_dim):
            options = card.data_options(CUSTOM_DATA, query.data_settings, is_new=True)
            assert isinstance(options, CustomOptions)
            data = standard_form(data, options)
            if isinstance(data, Files) and data.smiles is not None and not card.encoder.columns("conditions"):
                from zoo.automl.predictors.screening import screen  # imports RDKit

                yield from screen(predictor, data.smiles, options, query)
                return
        yield from _whole_tables(predictor, read_for_card(card, data, query, predictor.label_use), query)


def _whole_tables(predictor: Predictor, problem: CustomProblem, query: Query) -> Iterator[pd.DataFrame]:
    card, network = predictor.card, predictor.single_network()
    dataset = card.encode(problem)
    dataset.diagnostics.print()
    if network and not dataset.task.has_table:
        yield network.benchmark_table(problem, query.embeddings)
        return
    if predictor.reads_labels:
        check_history(card, problem)
    if query.top is not None:
        yield from top_tables(predictor.predictions, problem, dataset, query.top, query.sources)
        return
    labelled, split = with_stored_labels(card, problem, split_for_predicting(card, problem), predictor.reads_labels)
    if query.pairs is not None:
        yield from pair_tables(predictor.predictions, problem, query.pairs, split.test)
        return
    predictions = _all_predictions(predictor, labelled, split)
    states = (
        network.outputs(labelled, split, dataset.items, embeddings=True)[1] if network and query.embeddings else None
    )
    marks = marks_of(card, problem)
    table = prediction_table(
        predictor, dataset.task, dataset.ids(), predictions, query, marks, states, problem.row_errors, dataset
    )
    table = table.iloc[problem.row_order].reset_index(drop=True).infer_objects()
    if problem.listing is not None:
        table = pd.concat([pd.DataFrame(problem.listing.ids).infer_objects(), table.drop(columns="id")], axis=1)
    yield table


def _all_predictions(predictor: Predictor, problem: CustomProblem, split: Split) -> np.ndarray:
    """Predict every item. In time, test items are predicted as in the test, and new ones observe their labels."""
    dataset = problem.dataset
    known = known_parts(predictor.card, problem) if dataset.has_context else None
    if dataset.times is None or known is None or not len(split.test):
        return predictor.predictions(problem, split, dataset.items)
    is_new = (known < 0) & (dataset.times > dataset.times[split.test].min())
    is_new[split.test] = False
    observed = Split(split.train, np.concatenate([split.val, split.test]), split.test[:0])
    old, new = np.flatnonzero(~is_new), np.flatnonzero(is_new)
    predict_old = partial(predictor.predictions, problem, split, old)
    if dataset.task.level == "edge":  # a service is asked about new edges again and again, beside the same old ones
        found = [
            (old, predictor.memo.get("old edges", _past_of(predictor.card.encode(problem), split, old), predict_old))
        ]
    else:
        found = [(old, predict_old())]
    found += [(new, predictor.predictions(problem, observed, new))] if len(new) else []
    return in_order(found, dataset.task.out_dim)


def _past_of(dataset: Dataset, split: Split, items: np.ndarray) -> str:
    """Hash all that the predictions for some timed edges can depend on: the nodes, and the edges up to their time."""
    assert isinstance(dataset, ContextDataset) and dataset.times is not None and dataset.edge_times is not None
    graphs, end = dataset.graphs, dataset.times[items].max()
    is_past = ~(dataset.edge_times > end) | ~(dataset.times > end)
    of_edges = [*graphs.edges(), graphs.weights, dataset.edge_values, dataset.edge_times, dataset.times, dataset.known]
    of_edges += [dataset.labels, parts_of(split, len(is_past)), graphs.types and graphs.types.of_edges]
    of_nodes = dataset.node_values, graphs.types and graphs.types.of_nodes
    past = (column if column is None else column[is_past] for column in of_edges)
    return digest(
        np.searchsorted(np.flatnonzero(is_past), items), dataset.directed, dataset.eigenpairs, *of_nodes, *past
    )


def _check_query(predictor: Predictor, query: Query) -> None:
    """Refuse options that this model cannot serve, before any data is read."""
    card, asked = predictor.card, [value for value in (query.pairs, query.top) if value is not None]
    if not (card.signature.row_dim and card.make_task().finds_links):
        if asked:
            raise ZooError("--pairs and --top are for a model that was trained with --task links.")
    elif len(asked) != 1 or query.coverage is not None:
        raise ZooError("A model of links takes either --pairs FILE or --top K, and gives scores with no coverage.")
    if query.embeddings and card.signature.row_dim:
        raise ZooError("Links, labels of edges and nodes in time have no --embeddings, as each reads its own snapshot.")
    if query.embeddings and predictor.single_network() is None:
        raise ZooError(f"Embeddings come from one network, and {predictor.name} is none. Give a network's checkpoint.")
    if query.sources is not None and query.top is None:
        raise ZooError("--for names the nodes that --top proposes links for. Give --top K too.")
    if query.coverage is not None:
        if predictor.calibration is None:
            raise ZooError("A coverage needs the held-out errors that zoo compare keeps. Give a model from there.")
        predictor.calibration.thresholds(card.make_task(), query.coverage)


def _is_training_data(card: Card, problem: CustomProblem) -> bool:
    if card.seen is not None and problem.dataset.is_custom:
        return card.seen.describes(card.encoder.transform(problem))
    if not problem.dataset.splits:  # an earlier release's hash covers the split that it drew
        problem = problem.with_splits(make_splits(problem))
    return card.data_digest in (problem.digest, CustomPreprocessor.of(card.encoder).digest(problem))
