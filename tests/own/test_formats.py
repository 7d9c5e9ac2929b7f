"""Parquet, Feather, Excel, archives, and the tables of Polars and Arrow."""

import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from zoo.datasets.custom.cells import Written, plain_numbers
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import read_problem
from zoo.utils.tables import write_table

READERS = {
    ".parquet": pd.read_parquet,
    ".feather": pd.read_feather,
    ".xlsx": lambda path: pd.read_excel(path, engine="calamine"),
    ".csv.gz": pd.read_csv,
    ".tsv": pd.read_table,
}


def tables():
    ids = np.arange(40)
    nodes = pd.DataFrame(
        {"ID": ids, "size": np.where(ids % 7, np.sin(ids).round(4), np.nan), "Kind": np.where(ids % 2, "a", "b")}
    )
    nodes["since"], nodes["colour"] = (
        pd.Timestamp("2020-01-13") + pd.to_timedelta(ids**2, "D"),
        ["red", "blue", None, "red", "red"] * 8,
    )
    return nodes, pd.DataFrame({"source": ids, "target": (ids + 2) % 40})


def digest_of(data):
    return read_problem(data, CustomOptions(label=("kind",), numeric=("since",))).digest


@pytest.mark.parametrize("ending", READERS)
def test_each_format_is_the_same_data_and_takes_predictions(ending, command):
    for name, table in zip(("nodes", "edges"), tables(), strict=True):
        write_table(
            Path(name + ending), [table.astype({"since": str}) if "sv" in ending and name == "nodes" else table]
        )
    assert digest_of(zoo.Files(f"nodes{ending}", f"edges{ending}")) == digest_of(tables())
    command(
        "run",
        "--model",
        "trees",
        "--nodes",
        f"nodes{ending}",
        "--edges",
        f"edges{ending}",
        "--label",
        "kind",
        "--column=numeric=since",
        "--out",
        "r",
    )
    command("predict", "r", "--out", f"out{ending}")
    written, expected = READERS[ending](f"out{ending}"), zoo.predict("r")
    assert written["id"].astype(int).tolist() == list(range(40))
    pd.testing.assert_frame_equal(written.iloc[:, 1:], expected.iloc[:, 1:], check_dtype=False)


@pytest.mark.parametrize("convert", [polars.from_pandas, lambda table: polars.from_pandas(table).lazy(), pyarrow.table])
def test_polars_and_arrow_are_the_same_data(convert):
    assert digest_of(tuple(map(convert, tables()))) == digest_of(tables())


def test_long_keys_with_gaps_keep_their_digits():
    ids = [2**60 + number for number in range(30)]
    people = polars.DataFrame({"id": ids, "boss": [None, *ids[:-1]], "kind": ["a", "b"] * 15})
    people.write_parquet("people.parquet")
    problem = read_problem(
        zoo.Files({"person": "people.parquet"}), CustomOptions(label=("kind",), keys={"person.boss": "person"})
    )
    assert len(np.unique(problem.dataset.graphs.targets)) == 29


def test_a_workbook_as_people_keep_it():
    nodes, edges = tables()
    with pd.ExcelWriter("nodes.xlsx", engine="xlsxwriter") as writer:
        pd.DataFrame({"Notes": ["Draft"]}).to_excel(writer, sheet_name="About", index=False)
        nodes.reindex([*range(20), -1, *range(20, 40)]).to_excel(
            writer, sheet_name="People", startrow=2, startcol=1, index=False
        )
        writer.sheets["People"].write(0, 0, "Our people")
    assert digest_of(zoo.Files("nodes.xlsx", edges)) == digest_of((nodes, edges))
    with pd.ExcelWriter("edges.xlsx", engine="xlsxwriter") as writer:
        edges.replace({"target": {5: 99}}).to_excel(writer, startrow=1, index=False)
    with pytest.raises(zoo.ZooError, match=r"edges\.xlsx, row 6, column target: '99'"):
        digest_of(zoo.Files(nodes, "edges.xlsx"))
    with pd.ExcelWriter("edges.xlsx", engine="xlsxwriter") as writer:
        for year in "2023", "2024":
            edges.to_excel(writer, sheet_name=year, index=False)
    with pytest.raises(zoo.ZooError, match="sheets 2023, 2024"):
        digest_of(zoo.Files(nodes, "edges.xlsx"))


def test_text_in_a_workbook_stays_text():
    table = pd.DataFrame({"id": ["=1+1", "{=2+2}", "http://example.org", "007"], "long": 2**60 + np.arange(4)})
    write_table(Path("out.xlsx"), [table])
    assert b"<f" not in zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    pd.testing.assert_frame_equal(pd.read_excel("out.xlsx", engine="calamine", dtype=str), table.astype(str))


@pytest.mark.parametrize("ending", [".parquet", ".feather", ".xlsx"])
def test_a_broken_file_and_a_missing_library_are_named(ending, monkeypatch):
    Path(f"nodes{ending}").write_text("id,kind\n")
    with pytest.raises(zoo.ZooError, match=f"Cannot read nodes{ending}"):
        digest_of(zoo.Files(f"nodes{ending}", tables()[1]))
    for library in "pyarrow", "python_calamine", "xlsxwriter":
        monkeypatch.setitem(sys.modules, library, None)
    for work in (
        lambda: digest_of(zoo.Files(f"nodes{ending}", "edges.csv")),
        lambda: write_table(Path(f"out{ending}"), []),
    ):
        with pytest.raises(zoo.ZooError, match=r'pip install ".\[tables\]"'):
            work()


def test_a_zip_gives_its_only_table():
    nodes, edges = tables()
    with zipfile.ZipFile("nodes.zip", "w") as archive:
        for name in "export/", "__MACOSX/export/._nodes.csv", "export/README.txt":
            archive.writestr(name, "")
        archive.writestr("export/nodes.csv", nodes.to_csv(index=False))
    assert digest_of(zoo.Files("nodes.zip", edges)) == digest_of((nodes, edges))
    with zipfile.ZipFile("nodes.zip", "a") as archive:
        archive.writestr("edges.csv", edges.to_csv(index=False))
    with pytest.raises(zoo.ZooError, match=r"holds export/nodes\.csv, edges\.csv"):
        digest_of(zoo.Files("nodes.zip", edges))


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(st.lists(st.text("0123.-+e", max_size=6), min_size=1, max_size=3))
def test_the_quick_reading_of_numbers_agrees_with_the_careful_one(cells):
    if (quick := plain_numbers(np.array(cells, object))) is not None:
        written = [Written.of(cell) for cell in cells]
        np.testing.assert_array_equal(quick, [number.value(".") if number else np.nan for number in written])
        assert "." not in "".join(cells) or any(number and number.decimal_mark == "." for number in written)


@pytest.mark.parametrize("ending", [".graphml", ".gexf", ".gml"])
def test_a_graph_file_is_the_graph_that_networkx_wrote(ending):
    graph = nx.relabel_nodes(nx.karate_club_graph(), str)
    getattr(nx, f"write_{ending[1:]}")(graph, f"club{ending}")
    options = CustomOptions(label=("club",))
    found, expected = (read_problem(data, options).dataset for data in (zoo.Files(edges=f"club{ending}"), graph))
    np.testing.assert_array_equal(found.labels, expected.labels)
    np.testing.assert_array_equal(
        found.graphs.matrix(np.float32).todense(), expected.graphs.matrix(np.float32).todense()
    )


def test_a_folder_of_parts_is_one_table():
    nodes, edges = tables()
    Path("nodes").mkdir()
    Path("nodes/_SUCCESS").touch()
    for number in range(2):
        nodes[20 * number : 20 * (number + 1)].to_parquet(f"nodes/part-{number}.parquet", index=False)
    edges.to_csv("edges.csv", index=False)
    assert digest_of(zoo.Files("nodes", "edges.csv")) == digest_of(tables())


def test_a_databases_decimals_and_a_repeated_header_change_nothing():
    nodes, edges = tables()
    as_decimals = nodes.assign(ID=[Decimal(f"{number}.0000000000") for number in nodes["ID"]])
    assert digest_of((as_decimals, edges)) == digest_of(tables())
    nodes.to_csv("nodes.csv", index=False)
    Path("edges.csv").write_text(edges[:20].to_csv(index=False) + edges[20:].to_csv(index=False))
    assert digest_of(zoo.Files("nodes.csv", "edges.csv")) == digest_of(tables())


def test_sparks_vectors_and_the_categories_and_lists_of_polars_are_read():
    nodes, edges = tables()
    values = np.sin(np.arange(120.0)).reshape(40, 3) ** 2 * [1, 0, 1]
    dense = [{"type": 1, "size": None, "indices": None, "values": row} for row in values[:20]]
    few = [{"type": 0, "size": 3, "indices": [0, 2], "values": row[[0, 2]]} for row in values[20:]]
    assert digest_of((nodes.assign(v=dense + few), edges)) == digest_of((nodes.assign(v=list(values)), edges))
    frame = polars.from_pandas(nodes).with_columns(
        polars.col("colour").cast(polars.Categorical), tags=polars.lit(["a", "b"])
    )
    options = CustomOptions(label=("kind",), numeric=("since",), ignore=("tags",))
    assert read_problem((frame, edges), options).digest == digest_of(tables())


def test_a_small_workbook_that_stands_for_gigabytes_is_refused():
    with xlsxwriter.Workbook("nodes.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "kind"])
        sheet.write(6000, 16_000, "stray")
    with pytest.raises(zoo.ZooError, match="stray cells"):
        digest_of(zoo.Files("nodes.xlsx", "nodes.xlsx"))


@pytest.mark.parametrize("text", ["a\rb", "a\nb", "a\r\nb"])
def test_a_line_break_in_a_cell_does_not_split_its_row(text):
    write_table(Path("out.csv"), [pd.DataFrame({"id": [text, "c"], "value": [1, 2]})])
    assert pd.read_csv("out.csv")["id"].tolist() == [text, "c"]
