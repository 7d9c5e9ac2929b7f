"""The ``data.`` settings of custom data. This imports no PyTorch."""

import shlex
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from zoo.datasets.options import DataOptions
from zoo.utils.options import Count, Natural

ColumnName = Annotated[str, BeforeValidator(lambda name: str(name).strip().lower())]
ColumnNames = Annotated[tuple[ColumnName, ...], BeforeValidator(lambda one: (one,) if isinstance(one, str) else one)]
LabelMetric = Literal["accuracy", "balanced-accuracy", "macro-f1", "roc-auc", "ap", "mae", "rmse", "r2"]
LinkMetric = Literal["mrr", "hits@1", "hits@10", "hits@100"]


def column_flag(role: str, column: str) -> str:
    """Write the flag that gives a column a role."""
    return f"--column {shlex.quote(f'{role}={column}')}"


class CustomOptions(DataOptions):
    label: ColumnNames = ()
    """The column to predict, or several numeric ones."""
    task: Literal["auto", "classification", "multilabel", "regression", "links"] = "auto"
    """auto takes text, and whole numbers with up to 20 distinct values, for classes. links needs no label."""
    level: Literal["auto", "node", "edge", "graph"] = "auto"
    """What the labels belong to; auto goes by their table, and takes the graphs if none has two different labels."""
    metric: Literal["auto", LabelMetric, LinkMetric] = "auto"
    """auto is mae for values, accuracy for classes, ap where one class has 85% or for several yes-or-no labels, and mrr
    for links."""
    directed: bool | None = None
    """Whether the edges have a direction; none decides it from the data. Without one, each edge counts once."""
    seed: Natural = 0
    """Seed of the split, where the data brings none."""
    split_by: Literal["auto", "random", "scaffold"] = "auto"
    """auto draws 60, 20 and 20%, of molecules by whole scaffolds; scaffold gives OGB's very 80, 10 and 10%."""
    folds: Annotated[int, Field(ge=3, le=100)] | None = None
    """Make this many splits, each with one fold to test, the next to validate and the others to train."""
    id: ColumnName = "id"
    """The column of the nodes' or molecules' ids."""
    source: ColumnName = "source"
    """The column of the ids that edges leave."""
    target: ColumnName = "target"
    """The column of the ids that edges reach."""
    smiles: ColumnName = "smiles"
    """The column of the SMILES."""
    weight: ColumnName | None = None
    """The column of the edges' weights; none means one named weight, if there is one."""
    split: ColumnName | None = None
    """The column of train, val and test; none means one named split, if there is one."""
    graph: ColumnName | None = None
    """The column of each node's graph; none means one named graph or graph_id, if there is one."""
    group: ColumnName | None = None
    """A column whose rows of one value stay in one part, such as a patient or a series. It is no feature."""
    time: ColumnName | None = None
    """The column of when a row came to be; none means one of dates that is named time, if there is one."""
    known: ColumnName | None = None
    """The column of when a row's label became known; none means that only the training period's labels are."""
    categorical: ColumnNames = ()
    """Columns whose values are names of categories, just as they are spelt."""
    text: ColumnNames = ()
    """Columns of free text, whose words become features."""
    ignore: ColumnNames = ()
    """Columns to leave out."""
    numeric: ColumnNames = ()
    """Columns to take as they are, though they look like an id, count the rows or copy the label. Beside
    a SMILES, this and `categorical` name the columns that are features."""
    keys: dict[ColumnName, ColumnName] = Field(default_factory=dict)
    """With several tables: for each column of ids, such as orders.customer, the type that it points to."""
    relation: ColumnName | None = None
    """With several relations, the one whose links are predicted, such as customer:product."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark, for a file whose numbers, such as 1.250, leave it open."""
    dates: Literal["auto", "day-first", "month-first"] = "auto"
    """The order in dates such as 01/02/2024, for a file that leaves it open."""
    skip_bad: bool = False
    """Leave out the rows whose SMILES cannot be read. Predictions mark them."""
    bipartite: bool | None = None
    """Whether links join only the two sides of the graph; none decides it from the data."""
    pair_eigenpairs: Natural = 64
    """The eigenpairs that describe a link or a labelled edge. With 0 it has no spectral feature."""
    rivals: Count | None = None
    """The fewest candidates of a node that --top scores. As many as there are nodes makes it exact, and ranks every
    held-out link."""
    ranked: Count | None = None
    """The held-out links of a part that are ranked; none means as many as have a million candidates together."""
    history: bool = True
    """Refuse to predict rows in time without the earlier rows that describe them. False says that there are none."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.group and self.split_by == "scaffold":
            raise ValueError("Split by a group column or by scaffold, not by both.")
        if both := set(self.text) & {*self.categorical, *self.numeric, *self.label}:
            raise ValueError(f"The column {min(both)} cannot be text and have another role. Leave one out.")
        if self.finds_links and (self.label or self.known or self.level in ("node", "graph")):
            raise ValueError("--task links tells edges from other pairs, and takes no label. Leave one of them out.")
        return self

    @property
    def finds_links(self) -> bool:
        """Whether the missing edges are predicted, and no label."""
        return self.task == "links"
