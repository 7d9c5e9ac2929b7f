"""Scoring the pairs that a user asks for, and proposing each node's likeliest new links."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from zoo.automl.predictors.retrieval import Search, plan_search
from zoo.datasets.custom.adapters.pairs import read_pairs, read_sources
from zoo.datasets.custom.context.candidates import Candidates
from zoo.datasets.custom.context.links import MissingLinksDataset
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.dataset import Dataset
from zoo.datasets.splits import Split
from zoo.runs.predictors.evaluation import check_finite
from zoo.utils.console import counted, note, track
from zoo.utils.errors import ZooError

CHUNK_PAIRS = 1_000_000
# Up to so many pairs, all are scored. A search that needs more than the most would take hours.
EXACT_PAIRS, MOST_PAIRS = 6_000_000, 2_000_000_000
MOST_TOP = 1000

Predict = Callable[[CustomProblem, Split, np.ndarray], np.ndarray]
"""A `Predictor.predictions`."""


def pair_tables(predict: Predict, problem: CustomProblem, pairs: Any, tested: np.ndarray) -> Iterator[pd.DataFrame]:
    """Score `pairs` from all edges. Those that are among the `tested` edges are scored as they were in the test."""
    dataset = _links_of(problem)
    ids, ends, times = read_pairs(pairs, problem)
    asked, items = dataset.asking(ends, times)
    assert asked.groups is not None
    is_tested = np.isin(asked.groups[items], asked.groups[tested]) & (dataset.times is None)
    if dataset.times is None and (count := np.isin(asked.groups[items], asked.groups[dataset.items]).sum()):
        note(f"{counted(count, 'pair')} of these are edges already. Each is scored without itself and some others.")
    scores = np.empty(len(ends))
    for is_chosen, observed in (~is_tested, dataset.items), (is_tested, np.setdiff1d(dataset.items, tested)):
        chosen = np.flatnonzero(is_chosen)
        for start in range(0, len(chosen), CHUNK_PAIRS):
            positions = chosen[start : start + CHUNK_PAIRS]
            scores[positions] = _scores(
                predict, problem, observed, ends[positions], None if times is None else times[positions]
            )
    yield pd.DataFrame({**ids, "score": scores})


def top_tables(
    predict: Predict, problem: CustomProblem, encoded: Dataset, count: int, asked: Any = None
) -> Iterator[pd.DataFrame]:
    """Yield the `count` likeliest links that each node lacks, in the order in which the user gave the nodes.

    The nodes that the user has `asked` for get exact answers, and so do all if that costs little.
    """
    if not 1 <= count <= MOST_TOP:
        raise ZooError(f"--top takes a number from 1 to {MOST_TOP:,}, not {count}.")
    dataset = _links_of(problem)
    assert problem.nodes and isinstance(encoded, MissingLinksDataset)
    table = problem.nodes.table
    ids, nodes = table.as_given(problem.custom_options.id), np.argsort(table.lines)
    if (types := dataset.graphs.types) is not None:
        nodes = nodes[types.of_nodes[nodes] == types.schema.relations[types.schema.predicted].source]
    nodes = nodes if asked is None else read_sources(asked, problem)
    candidates = dataset.candidates(len(nodes), dataset.items, are_new=True)

    def score(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        chunks = np.array_split(np.column_stack([sources, targets]), 1 + len(sources) // (2 * CHUNK_PAIRS))
        return np.concatenate([_scores(predict, problem, dataset.items, ends, None) for ends in chunks])

    sides, widths = dataset.sides[nodes], candidates.pool_sizes(nodes)
    is_exact = asked is not None or widths.sum() <= EXACT_PAIRS
    searches: dict[int, Search] = {}
    for side in () if is_exact else np.unique(sides).tolist():
        if search := plan_search(encoded, candidates, nodes[sides == side], score, count, dataset.rivals or 0):
            searches[side], widths[sides == side] = search, search.width
            note(
                f"{search.width:,} candidates are scored for each of {(sides == side).sum():,} nodes. On a sample of "
                f"{search.sampled}, they hold {search.recall:.0%} of the true top {count}. --for gives exact answers."
            )
    if widths.sum() > MOST_PAIRS:
        raise ZooError(
            f"This model's best links take {widths.sum():,} pairs to find, and --top scores at most {MOST_PAIRS:,}. "
            "Name fewer nodes with --for FILE."
        )

    chunks = np.split(nodes, 1 + np.flatnonzero(np.diff(np.cumsum(widths) // CHUNK_PAIRS)))
    for sources in track(chunks, "Proposing links", len(chunks)):
        item_index, targets = _candidates_of(sources, candidates, searches)
        scores = score(sources[item_index], targets)
        order = np.lexsort((targets, -scores, item_index))
        ranks = 1 + np.arange(len(order)) - np.searchsorted(item_index[order], item_index[order])
        kept = order[ranks <= count]
        columns = {"source": ids[sources[item_index[kept]]], "target": ids[targets[kept]], "score": scores[kept]}
        yield pd.DataFrame({**columns, "rank": ranks[ranks <= count]}).infer_objects()


def _candidates_of(sources: np.ndarray, candidates: Candidates, searches: Mapping[int, Search]) -> np.ndarray:
    """Return [2, pairs]: the indices of the sources, and their targets. A side without a search gets all."""
    pieces = []
    for side in np.unique(candidates.sides[sources]).tolist():
        positions = np.flatnonzero(candidates.sides[sources] == side)
        own = sources[positions]
        item_index, targets = (
            searches[side].candidates_of(own, candidates) if side in searches else candidates.all_of(own)
        )
        pieces.append(np.stack([positions[item_index], targets]))
    return np.hstack(pieces)


def _scores(
    predict: Predict, problem: CustomProblem, observed: np.ndarray, ends: np.ndarray, times: np.ndarray | None
) -> np.ndarray:
    asked, items = _links_of(problem).asking(ends, times)
    if not len(items):
        return np.zeros(0)
    scores = predict(replace(problem, dataset=asked), Split(observed, observed[:0], observed[:0]), items)[:, 0]
    check_finite(scores)
    return scores


def _links_of(problem: CustomProblem) -> MissingLinksDataset:
    assert isinstance(problem.dataset, MissingLinksDataset)
    return problem.dataset
