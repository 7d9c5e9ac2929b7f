"""The columns of a table of predictions that say how far to trust a row."""

from collections.abc import Mapping, Sequence

import numpy as np

from zoo.datasets.dataset import Dataset
from zoo.datasets.own.splitters import part_words
from zoo.datasets.problem import Problem
from zoo.predictors.card import Card
from zoo.predictors.parts import known_parts
from zoo.system.console import warn

NEW_ELEMENTS = "new_elements"


def marks_of(card: Card, problem: Problem) -> dict[str, np.ndarray]:
    """Return the columns for all rows of some data. A checkpoint that does not know its training rows has none."""
    dataset = problem.dataset
    if problem.parents is not None:
        marks = molecule_marks(card, dataset, problem.parents)
        warn_of_new_elements(count_new_elements(marks))
        return marks
    parts = known_parts(card, problem)
    if parts is None:
        return {}
    return {"split": part_words(parts[dataset.owners])}


def molecule_marks(card: Card, molecules: Dataset, parents: np.ndarray) -> dict[str, np.ndarray]:
    marks = {}
    if card.rows is not None:
        marks["split"] = part_words(card.rows.parts_of_molecules(parents))
    if card.encoder.elements:
        marks[NEW_ELEMENTS] = _new_elements(molecules, card.encoder.elements)
    return marks


def count_new_elements(marks: Mapping[str, np.ndarray]) -> int:
    """Count the molecules that have a new element."""
    return int(np.count_nonzero(marks.get(NEW_ELEMENTS, ())))


def warn_of_new_elements(count: int) -> None:
    if count:
        warn(
            f"{count:,} molecules have an element that no training molecule had, so their predictions are guesses. "
            f"The column {NEW_ELEMENTS} marks them."
        )


def _new_elements(molecules: Dataset, known: Sequence[int]) -> np.ndarray:
    """List for each molecule the symbols of its elements that are not `known`, with spaces between them."""
    from zoo.datasets.molecules import element_of  # imports RDKit

    codes = molecules.node_values[:, 0]
    is_new = ~np.isin(codes, known)
    owners = np.repeat(molecules.items, molecules.graphs.sizes)[is_new]
    symbols = np.full(len(molecules), "", object)
    for owner, code in sorted(set(zip(owners.tolist(), codes[is_new].tolist(), strict=True))):
        symbols[owner] = f"{symbols[owner]} {element_of(code)}".strip()
    return symbols
