"""A folder in the format of TUDataset (Morris et al. 2020) as tables of nodes and edges."""

from pathlib import Path

import pandas as pd

from zoo.datasets.custom.files import GraphTables
from zoo.datasets.custom.options import CustomOptions
from zoo.utils.errors import ZooError


def from_tu(folder: Path, options: CustomOptions) -> GraphTables:
    """Read a folder, whose node ids count from 1. A graph's class, or else its first attribute, is the label."""
    found = [*folder.glob("*_A.txt"), *folder.glob("raw/*_A.txt")]
    if len(found) != 1:
        raise ZooError(
            f"{folder} is no TU folder, which has one file NAME_A.txt. For CSV files, give --nodes and --edges, or "
            "--smiles; from Python, zoo.Files."
        )

    def read(part: str, rows: int | None = None) -> pd.DataFrame | None:
        path = found[0].with_name(found[0].name.replace("_A.txt", f"_{part}.txt"))
        if not path.exists():
            return None
        try:
            table = pd.read_csv(path, header=None, skipinitialspace=True).apply(pd.to_numeric)
        except (OSError, ValueError) as error:
            raise ZooError(f"Cannot read {path}: {error}.") from error
        if rows not in (None, len(table)):
            raise ZooError(f"{path} has {len(table):,} lines, and needs {rows:,}.")
        return table

    def features(side: str, rows: int) -> dict[str, pd.Series]:
        kinds, values = read(f"{side}_labels", rows), read(f"{side}_attributes", rows)
        columns: dict[str, pd.Series] = {}
        if kinds is not None:
            columns |= {f"{side} type {key}": "type " + kinds[key].astype(str) for key in kinds}
        if values is not None:
            columns |= {f"{side} attribute {key}": values[key] for key in values}
        return columns

    ends, members = read("A"), read("graph_indicator")
    if ends is None or members is None or ends.shape[1] != 2:
        raise ZooError(f"{folder} needs NAME_A.txt with two ids a line, and NAME_graph_indicator.txt.")
    nodes = pd.DataFrame({options.id: members.index + 1, "graph": members[0], **features("node", len(members))})
    count = int(members[0].max())
    labels = read("graph_labels", count)
    if labels is None:
        labels = read("graph_attributes", count)
    if labels is not None:
        nodes[options.label[0]] = labels[0].to_numpy()[members[0] - 1]
    return GraphTables(
        nodes, pd.DataFrame({options.source: ends[0], options.target: ends[1], **features("edge", len(ends))})
    )
