"""Keeping related molecules on one side of a split: a parent's salts and spellings, and by default a scaffold's."""

from dataclasses import replace

import numpy as np
import pandas as pd

from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.custom.table import lines_named
from zoo.datasets.splits import Split

# With fewer scaffolds, or one that has more than this share of the molecules, whole ones make no three fair parts.
FEWEST_SCAFFOLDS, LARGEST_SHARE = 10, 0.5


def group_molecules(problem: CustomProblem) -> CustomProblem:
    """Make the keys and the groups of molecules those that a split must keep whole. Other data stays as it is."""
    dataset, options = problem.dataset, problem.custom_options
    if problem.parents is None or dataset.smiles is None:
        return problem
    keys = np.array([f"{key:016x}" for key in problem.parents], object)
    problem = replace(problem, item_keys=keys)
    if options.group or options.split_by == "scaffold":
        return problem
    if options.split_by == "random" or dataset.times is not None:
        return problem.with_dataset(groups=keys)
    from zoo.datasets.molecules import series  # imports RDKit

    groups = series(dataset.smiles)
    sizes = pd.Series(groups[problem.strata >= 0]).value_counts()
    if len(sizes) >= max(FEWEST_SCAFFOLDS, options.folds or 0) and sizes.max() <= LARGEST_SHARE * sizes.sum():
        if not dataset.splits:
            dataset.diagnostics.note(f"Each of the {len(sizes):,} scaffolds stays in one part of the split")
        return problem.with_dataset(groups=groups)
    if not dataset.splits:
        dataset.diagnostics.warn(
            "The molecules have too few scaffolds to hold whole ones out, so they are split at random. The score is "
            "that on more molecules of these scaffolds, and says nothing of new ones."
        )
    return problem.with_dataset(groups=keys).with_options(split_by="random")


def without_seen_molecules(problem: CustomProblem) -> CustomProblem:
    """Take the molecules out of a validation or a test part whose parent is in an earlier part too."""
    parents, lines = problem.parents, problem.item_lines
    if parents is None or lines is None:
        return problem

    def unseen(name: str, part: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        is_seen = np.isin(parents[part], parents[earlier])
        if is_seen.any():
            problem.dataset.diagnostics.warn(
                f"{is_seen.sum():,} of the {len(part):,} {name} molecules are not scored, as they or their salts are "
                f"in an earlier part too: {lines_named(lines[part[is_seen]].tolist())}."
            )
        return part[~is_seen]

    splits = [
        Split(train, unseen("validation", val, train), unseen("test", test, np.union1d(train, val)))
        for train, val, test in problem.dataset.splits
    ]
    return problem.with_splits(tuple(splits))
