"""Scoring the pairs that a user asks for, and proposing each node's likeliest new links."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Split
from zoo.datasets.own.adapters.pairs import read_pairs
from zoo.datasets.problem import Problem
from zoo.datasets.rows.candidates import Sampling
from zoo.datasets.rows.links import LinksDataset
from zoo.predictors.evaluation import check_finite
from zoo.system.console import counted, note, track

CHUNK_PAIRS = 1_000_000
# Each node gets an equal share of these pairs to be scored, and no fewer than the least.
SCORED_PAIRS, LEAST_SCORED = 6_000_000, 64
MOST_TOP = 1000

Predict = Callable[[Problem, Split, np.ndarray], np.ndarray]
"""A `Predictor.predictions`."""


def pair_tables(predict: Predict, problem: Problem, pairs: Any, tested: np.ndarray) -> Iterator[pd.DataFrame]:
    """Score `pairs` from all edges. Those that are among the `tested` edges are scored as they were in the test."""
    dataset = _links_of(problem)
    ids, ends, times = read_pairs(pairs, problem)
    asked, items = dataset.asking(ends, times)
    assert asked.groups is not None
    is_tested = np.isin(asked.groups[items], asked.groups[tested]) & (dataset.times is None)
    if dataset.times is None and (count := np.isin(asked.groups[items], asked.groups[dataset.items]).sum()):
        note(f"{counted(count, 'pair')} of these are edges already. Each is scored without itself and some others.")
    scores = np.empty(len(ends))
    for is_chosen, shown in (~is_tested, dataset.items), (is_tested, np.setdiff1d(dataset.items, tested)):
        chosen = np.flatnonzero(is_chosen)
        for start in range(0, len(chosen), CHUNK_PAIRS):
            places = chosen[start : start + CHUNK_PAIRS]
            scores[places] = _scores(predict, problem, shown, ends[places], None if times is None else times[places])
    yield pd.DataFrame({**ids, "score": scores})


def top_tables(predict: Predict, problem: Problem, count: int) -> Iterator[pd.DataFrame]:
    """Yield the `count` likeliest links that each node lacks, in the order in which the user gave the nodes."""
    if not 1 <= count <= MOST_TOP:
        raise ZooError(f"--top takes a number from 1 to {MOST_TOP:,}, not {count}.")
    dataset, rng = _links_of(problem), np.random.default_rng(0)
    assert problem.nodes
    table, size = problem.nodes.table, dataset.graphs.num_nodes
    ids, nodes = table.as_given(problem.own_options.id), np.argsort(table.lines)
    if (types := dataset.graphs.types) is not None:
        nodes = nodes[types.of_nodes[nodes] == types.schema.relations[types.schema.predicted].source]
    scored = min(size, max(2 * count, dataset.rivals or max(LEAST_SCORED, SCORED_PAIRS // len(nodes))))
    sampling = Sampling(scored, scored, size if scored == size else 0)
    if scored < size:
        note(f"Of each node's candidates, the {scored:,} nearest are scored. --set data.rivals= changes their number.")
    candidates = dataset.candidates(size, may_repeat=False)
    chunks = np.array_split(nodes, 1 + len(nodes) * scored // CHUNK_PAIRS)
    for sources in track(chunks, "Proposing links", len(chunks)):
        owners, targets, _ = candidates.draw(sources, sampling, rng)
        scores = _scores(predict, problem, dataset.items, np.column_stack([sources[owners], targets]), None)
        order = np.lexsort((targets, -scores, owners))
        ranks = 1 + np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
        kept = order[ranks <= count]
        columns = {"source": ids[sources[owners[kept]]], "target": ids[targets[kept]], "score": scores[kept]}
        yield pd.DataFrame({**columns, "rank": ranks[ranks <= count]}).infer_objects()


def _scores(
    predict: Predict, problem: Problem, shown: np.ndarray, ends: np.ndarray, times: np.ndarray | None
) -> np.ndarray:
    asked, items = _links_of(problem).asking(ends, times)
    if not len(items):
        return np.zeros(0)
    scores = predict(replace(problem, dataset=asked), Split(shown, shown[:0], shown[:0]), items)[:, 0]
    check_finite(scores)
    return scores


def _links_of(problem: Problem) -> LinksDataset:
    assert isinstance(problem.dataset, LinksDataset)
    return problem.dataset
