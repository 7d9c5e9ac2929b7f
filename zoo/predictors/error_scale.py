"""How large a regression's error is likely to be for each row, so that its interval widens where the model is unsure.

Small boosted trees learn that from the held-out errors. The conformal threshold is then taken on the errors divided by
their scales (Papadopoulos et al. 2008), which keeps the coverage whether or not the trees are right.
"""

import numpy as np

from zoo.baselines.boosting import boost, leaf_sums
from zoo.datasets.dataset import Dataset
from zoo.datasets.rows.dataset import RowDataset
from zoo.storage.cache import Arrays, prefixed, under

FEWEST_ERRORS, MOST_ERRORS, MOST_FEATURES = 100, 10_000, 200
FOLDS, STOPPING_FOLDS = 3, 5
# No scale is further than this factor from the mean error.
WIDEST_FACTOR = 8.0
SETTINGS = {"objective": "gamma", "learning_rate": 0.1, "num_leaves": 5, "min_data_in_leaf": 20}


def scale_inputs(predictions: np.ndarray, dataset: Dataset | None, rows: np.ndarray | slice) -> np.ndarray:
    """Return what a scale is learned from: the `predictions`, and for nodes also their degrees and features."""
    if dataset is None or dataset.task.level == "graph":
        return predictions
    if isinstance(dataset, RowDataset):  # whose degrees would count edges that a row must not see
        own = dataset.edge_values if dataset.task.level == "edge" else dataset.node_values
        return predictions if own is None else np.column_stack([predictions, own[rows, :MOST_FEATURES]])
    degrees = np.bincount(np.concatenate(dataset.graphs.edges()), minlength=dataset.graphs.num_nodes)
    return np.column_stack([predictions, degrees[rows], dataset.node_values[rows, :MOST_FEATURES]])


def fit_scales(inputs: np.ndarray, errors: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Fit to absolute `errors`, [rows, targets] with NaN for none. A target with few of them keeps the scale 1.

    Return the trees, and each row's scales by trees that were fitted without it.
    """
    arrays: dict[str, np.ndarray] = {}
    scales = np.ones(errors.shape)
    for target, column in enumerate(errors.T):
        rows = np.flatnonzero(~np.isnan(column))
        if len(rows) < FEWEST_ERRORS or not column[rows].any():
            continue
        sizes = (column / column[rows].mean()).clip(1 / WIDEST_FACTOR**2, 2 * WIDEST_FACTOR)
        rows = np.random.default_rng(0).permutation(rows)
        for fold in np.array_split(rows, FOLDS):
            scales[fold, target] = _read_off(_fit(inputs, sizes, rows[~np.isin(rows, fold)]), inputs[fold])
        arrays |= prefixed(f"{target}.", _fit(inputs, sizes, rows))
    return arrays, scales


def scales_of(arrays: Arrays, inputs: np.ndarray, targets: int) -> np.ndarray:
    """Return [rows, targets]."""
    forests = (under(f"{target}.", arrays) for target in range(targets))
    return np.column_stack([_read_off(forest, inputs) if forest else np.ones(len(inputs)) for forest in forests])


def _fit(inputs: np.ndarray, sizes: np.ndarray, rows: np.ndarray) -> Arrays:
    rows = rows[:MOST_ERRORS]
    return boost(inputs[rows], sizes[rows], np.arange(len(rows)) % STOPPING_FOLDS == 0, SETTINGS, refits=False)


def _read_off(forest: Arrays, inputs: np.ndarray) -> np.ndarray:
    return np.exp(leaf_sums(forest, inputs)[:, 0]).clip(1 / WIDEST_FACTOR, WIDEST_FACTOR)
