"""What a table of edges says of itself: which rows are links, their direction, and whether its ids are one set."""

import re
import shlex

import numpy as np
import pandas as pd

from zoo.datasets.custom.cells import SURELY_MISSING, truth_of
from zoo.datasets.custom.ids import without_decimals
from zoo.datasets.custom.options import CustomOptions, column_flag
from zoo.datasets.custom.table import Table

LINK_LABELS = ("label", "edge_label", "y")
GEPHI_TYPE = "type"
# Words by which the name of a column tells the two ends of an edge apart, and not two kinds of thing.
END_WORDS = re.compile(
    r"source|target|src|dst|dest|tgt|from|to|start|end|head|tail|sender|receiver|recipient|payer|payee|origin|"
    r"destination|left|right|first|second|parent|child|citing|cited|follower|followee|followed|[abijuvxy12]"
)


def without_non_links(table: Table, options: CustomOptions) -> Table:
    """For links, leave out the rows whose weight is 0, and those whose yes-or-no label says no."""
    if not options.finds_links or not len(table):
        return table
    is_link, weight = np.ones(len(table), bool), options.weight or "weight"
    if weight in table and weight not in options.ignore and table.holds_numbers(weight):
        is_link &= table.numbers(weight, optional=True) != 0
    for name in (name for name in LINK_LABELS if name in table and name not in options.ignore):
        codes, cells = table.distinct(name)
        truths = [1 if cell.lower() in SURELY_MISSING else truth_of(without_decimals(cell)) for cell in cells]
        if None not in truths:
            is_link &= np.array(truths, bool)[codes]
        elif {"0", "-1"} & set(map(without_decimals, cells)):
            flag = column_flag("ignore", name)
            table.ask(name, f"a label of 0 or −1 may mean no link. Remove such rows, or give {flag} if all are links")
    if is_link.all():
        return table
    if not is_link.any():
        raise table.refusal(weight if weight in table else "label", "it is 0 in every row, so there is no link")
    table.diagnostics.note(f"{table.name}: {(~is_link).sum():,} rows are no links, as their weight or label is 0")
    return table.rows(np.flatnonzero(is_link))


def stated_directions(table: Table) -> set[str]:
    """Return the values of Gephi's column ``Type``: directed, undirected or both. They are none without one."""
    if GEPHI_TYPE not in table or table.is_plain(GEPHI_TYPE):
        return set()
    values = {cell.lower() for cell in table.distinct(GEPHI_TYPE)[1]}
    return values if values <= {"directed", "undirected"} else set()


def ask_about_shared_ids(table: Table, options: CustomOptions) -> None:
    """Ask whether the two ends of a list of edges are one set of nodes, if an id is at both and they may not be.

    They may not if their columns are named after two things, or if both count from 0 or 1 and one stops far earlier.
    """
    columns = options.source, options.target
    left, right = (pd.Index(table.distinct(column)[1], dtype=object) for column in columns)
    if options.bipartite is False or not left.isin(right).any():
        return
    if _are_named_apart(*columns) or _count_apart(left, right):
        kinds = [re.sub(r"[\s_.-]*id$|[.,:=]", "", column) or column for column in columns]
        relation = shlex.quote(f"{':'.join(kinds)}={table.name if table.is_file else 'FILE'}")
        table.ask(
            columns[1],
            f"some of its ids are in {columns[0]} too. If both name one set of nodes, give --set data.bipartite=false. "
            f"If they count two kinds of node, give --edges {relation}, or from Python "
            f"({{}}, {{{tuple(kinds)}: table}})",
        )


def _are_named_apart(*columns: str) -> bool:
    words = [set(re.findall(r"[^\W\d_]+|\d", re.sub("id$", "", column))) for column in columns]
    return not any(map(END_WORDS.fullmatch, words[0] ^ words[1]))


def _count_apart(*sides: pd.Index) -> bool:
    numbers = [pd.to_numeric(side, errors="coerce").to_numpy(float) for side in sides]
    are_counts = all(own.min() <= 2 and len(own) > max(5, 0.8 * np.ptp(own)) for own in numbers)
    return are_counts and min(own.max() for own in numbers) < 0.9 * max(own.max() for own in numbers)
