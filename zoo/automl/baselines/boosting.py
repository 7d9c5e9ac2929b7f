"""Gradient-boosted trees, fitted by LightGBM (Ke et al. 2017) and kept as arrays."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse, special

from zoo.automl.baselines.base import moments, sample_rows
from zoo.automl.baselines.forests import ForestBaseline, ForestOptions, commonest_columns
from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.dataset import Dataset
from zoo.utils.cache import Arrays, prefixed, under
from zoo.utils.deadline import check_deadline
from zoo.utils.options import Count, Share

MOST_ROWS, MOST_ROUNDS, PATIENCE = 500_000, 1000, 30
# One in so many rows is held out, to find the number of rounds.
STOPPING_FOLDS = 7
# Up to so many rows × columns × outputs, those rounds are then fitted anew on all rows.
MOST_REFITTED = 1_000_000
FINGERPRINT_COLUMNS = 1000
DOMINANT_GAIN = 0.25
# Rows times trees that are predicted between two looks at the clock: about a second.
WALKS_BETWEEN_CHECKS = 20_000_000


class BoostingOptions(ForestOptions):
    rate: Share = 0.1
    """The share of each tree's correction that is applied."""
    leaves: Count = 15
    """The most leaves in a tree."""
    share: Share = 0.3
    """The share of the features that each tree draws. If one gives a quarter of the gain, all are tried too."""
    leaf: Count = 10
    """The fewest rows in a leaf."""
    rounds: Count = MOST_ROUNDS
    """The most rounds of boosting. They end earlier once held-out rows gain no more."""
    random_splits: bool | None = None
    """Try one random threshold for each feature, which is faster and smoother than trying all; none means for links
    and for rows in time."""


class BoostedTrees(ForestBaseline):
    """Classes share one model, and each target has its own."""

    options = BoostingOptions
    search: ClassVar = {"random_splits": (None, True), "leaves": (15, 5, 50), "rate": (0.1, 0.04)}
    is_bagged = True
    chunk_rows = 100_000

    @classmethod
    def choices(cls, dataset: Dataset) -> dict[str, tuple[Any, ...]]:
        return cls.search | {"random_splits": (None, not _needs_smoothness(dataset))}

    def grow(
        self, table: Any, rows: np.ndarray, truth: np.ndarray, options: BoostingOptions, seed: int, is_small: bool
    ) -> Arrays:
        sample = sample_rows(truth, MOST_ROWS, seed)
        table, truth, columns = table[sample], truth[sample], np.arange(table.shape[1])
        if sparse.issparse(table):
            columns = commonest_columns(table, FINGERPRINT_COLUMNS)
            table = table[:, columns].toarray()
        stops = self._stopping_rows(rows[sample], seed)
        mean, deviation = moments(truth)
        targets = (truth - mean) / deviation if self.regresses else truth
        if self.task.has_classes:
            targets = truth.argmax(1)[:, None].astype(float)
        settings = self._settings(options, seed, is_small)
        needs_latest = self.dataset.times is not None and not self.task.finds_links
        refits = needs_latest or (not is_small and table.size * truth.shape[1] <= MOST_REFITTED)
        arrays, weights = {"mean": mean, "deviation": deviation}, self.dataset.weights_of(rows[sample])
        for number, target in enumerate(targets.T):
            known = ~np.isnan(target)
            if known.any():
                forest = boost(table[known], target[known], stops[known], settings, refits, weights)
                forest["columns"] = columns[forest["columns"]].astype(np.int32)
                arrays |= prefixed(f"{number}.", forest)
        return arrays

    def read_off(self, arrays: Arrays, table: np.ndarray) -> np.ndarray:
        outputs = self.task.out_dim
        if self.task.has_classes:
            if outputs == 2:
                return special.softmax(leaf_sums(under("0.", arrays), table) * [0, 1], 1)
            return special.softmax(leaf_sums(under("0.", arrays), table, outputs), 1)
        sums = np.zeros((len(table), outputs))  # which stays for a target without a label
        for number in range(outputs):
            if forest := under(f"{number}.", arrays):
                sums[:, [number]] = leaf_sums(forest, table)
        return arrays["mean"] + arrays["deviation"] * sums if self.regresses else special.expit(sums)

    def _stopping_rows(self, rows: np.ndarray, seed: int) -> np.ndarray:
        """Mark those that decide the number of rounds. In time they are the latest, like the rows to come."""
        dataset = self.dataset
        if dataset.times is None:
            return dataset.assign_folds(rows, STOPPING_FOLDS, np.random.default_rng(seed)) == 0
        times = dataset.times[dataset.item_index[rows]]
        return times > np.nanquantile(times, 1 - 1 / STOPPING_FOLDS)

    def _settings(self, options: BoostingOptions, seed: int, is_small: bool) -> dict[str, Any]:
        is_random = _needs_smoothness(self.dataset) if options.random_splits is None else options.random_splits
        settings = {
            "objective": "binary",
            "rounds": options.rounds,
            "learning_rate": min(1, 3 * options.rate) if is_small else options.rate,
            "num_leaves": max(2, options.leaves),
            "feature_fraction": options.share,
            "min_data_in_leaf": options.leaf,
            "extra_trees": is_random or is_small,
            "seed": seed % 2**31,
        }
        if self.regresses:
            return settings | {"objective": "huber" if self.task.metric == "mae" else "l2"}
        if self.task.has_classes and self.task.out_dim > 2:
            return settings | {"objective": "multiclass", "num_class": self.task.out_dim}
        return settings


class WithoutEdges(BoostedTrees):
    """Shows what the graph is worth. Its entry in the registry turns the edges off."""

    @classmethod
    def unsupported_reason(cls, dataset: Dataset) -> str | None:
        if dataset.task.finds_links:
            return "is for labels, and not for links"
        return None if dataset.smiles is None else "is not for molecules, whose fingerprints hold their bonds"


def _needs_smoothness(dataset: Dataset) -> bool:
    """Tell whether many examples share a node, which sharp thresholds on its features would single out."""
    return isinstance(dataset, ContextDataset) and (dataset.task.finds_links or dataset.times is not None)


def boost(
    table: np.ndarray,
    target: np.ndarray,
    stops: np.ndarray,
    settings: Mapping[str, Any],
    refits: bool,
    weights: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Add trees until the rows that `stops` marks gain no more, and return them as `leaf_sums` reads them.

    `settings` are LightGBM's, and the most ``rounds``. If it `refits`, about as many trees are then fitted to all rows.
    """
    import lightgbm

    fixed = {"max_bin": 63, "lambda_l2": 1.0, "verbose": -1, "deterministic": True, "force_col_wise": True}
    settings = {**fixed, **settings, "num_threads": torch.get_num_threads()}
    most_rounds = settings.pop("rounds", MOST_ROUNDS)
    settings["min_data_in_leaf"] = min(settings["min_data_in_leaf"], 1 + len(target) // 20)
    if table.shape[1] * settings.get("feature_fraction", 1) < 3:
        settings["feature_fraction"] = min(1, 3 / table.shape[1])
    callbacks: list[Any] = [lambda _: check_deadline()]
    rounds, weights = PATIENCE, np.ones(len(target)) if weights is None else weights
    if stops.any() and not stops.all():
        training = lightgbm.Dataset(table[~stops], target[~stops], weight=weights[~stops], params=settings)
        held_out = training.create_valid(table[stops], target[stops], weights[stops])

        def train(settings: dict[str, Any]) -> Any:
            stopping = lightgbm.early_stopping(PATIENCE, verbose=False)
            return lightgbm.train(settings, training, most_rounds, [held_out], callbacks=[*callbacks, stopping])

        booster = train(settings)
        gains = booster.feature_importance("gain")
        # A tree that has not drawn the one feature that matters fits noise, which later trees cannot undo.
        if settings.get("feature_fraction", 1) < 1 and gains.max() > DOMINANT_GAIN * gains.sum():
            with_all = train(settings | {"feature_fraction": 1.0})
            if _held_out_loss(with_all) < _held_out_loss(booster):
                booster, settings["feature_fraction"] = with_all, 1.0
        if not refits:
            return _as_arrays(booster)
        rounds = 1 + int(1.1 * booster.best_iteration)
    everything = lightgbm.Dataset(table, target, weight=weights, params=settings)
    return _as_arrays(lightgbm.train(settings, everything, rounds, callbacks=callbacks))


def _held_out_loss(booster: Any) -> float:
    return next(iter(booster.best_score["valid_0"].values()))


def _as_arrays(booster: Any) -> dict[str, np.ndarray]:
    """Join the trees up to the best round. With several classes, each round has a tree for each in turn."""
    splits: list[list[Any]] = []
    leaves: list[float] = []

    def add(node: Mapping[str, Any]) -> int:
        if "leaf_value" in node:
            leaves.append(node["leaf_value"])
            return -len(leaves)
        number, split = len(splits), [node["split_feature"], node["threshold"]]
        splits.append(split)
        split += [add(node["left_child"]), add(node["right_child"])]
        return number

    roots = []
    for tree in booster.dump_model()["tree_info"]:
        root = tree["tree_structure"]
        if "leaf_value" in root:
            root = {"split_feature": 0, "threshold": 0.0, "left_child": root, "right_child": root}
        roots.append(add(root))
    table = np.array(splits, np.float64)
    return {
        "roots": np.array(roots),
        "columns": table[:, 0].astype(np.int32),
        "thresholds": table[:, 1].copy(),
        "children": table[:, 2:].astype(np.int32),
        "leaves": np.array(leaves, np.float32),
    }


def leaf_sums(forest: Arrays, table: np.ndarray, outputs: int = 1) -> np.ndarray:
    """Return [rows, outputs]: the sums of the leaves that each row reaches. LightGBM walks the trees.

    It gets them as text that is written here from checked numbers, and never a file's own.
    """
    import lightgbm

    width, starts = table.shape[1], np.append(forest["roots"], len(forest["children"]))
    if forest["columns"].max() >= width or forest["columns"].min() < 0 or len(forest["roots"]) % outputs:
        raise ValueError("a tree reads a column that there is not")
    lines = ["tree", f"num_class={outputs}", f"num_tree_per_iteration={outputs}", "label_index=0"]
    lines += [f"max_feature_idx={width - 1}", f"feature_names={' '.join(['x'] * width)}"]
    lines += [f"feature_infos={' '.join(['none'] * width)}", ""]
    for number, (start, end) in enumerate(pairwise(starts.tolist())):
        children = forest["children"][start:end].astype(np.int64)
        is_leaf = children < 0
        is_later = (children > np.arange(start, end)[:, None]) & (children < end)
        if not (is_leaf | is_later).all() or is_leaf.sum() != end - start + 1:
            raise ValueError("a tree leads back to one of its nodes")
        values = forest["leaves"][-1 - children[is_leaf]]
        children -= start
        children[is_leaf] = -1 - np.arange(len(values))
        lists = {"split_feature": forest["columns"][start:end], "threshold": forest["thresholds"][start:end]}
        lists |= {"left_child": children[:, 0], "right_child": children[:, 1], "leaf_value": values}
        lines += [f"Tree={number}", f"num_leaves={len(values)}", "num_cat=0"]
        lines += [*(f"{name}={' '.join(map(repr, own.tolist()))}" for name, own in lists.items()), ""]
    booster = lightgbm.Booster(model_str="\n".join([*lines, "end of trees", ""]))
    sums, step = np.empty((len(table), outputs)), 1 + WALKS_BETWEEN_CHECKS // len(forest["roots"])
    for start in range(0, len(table), step):
        check_deadline()
        found = booster.predict(table[start : start + step], raw_score=True, num_threads=torch.get_num_threads())
        sums[start : start + step] = np.reshape(found, (-1, outputs))
    return sums
