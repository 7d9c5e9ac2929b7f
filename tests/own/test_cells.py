"""Numbers, dates and files as people write them."""

import bz2
import gzip
import lzma
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.own_files import as_read_by, encoder_of, load, read_own, run, save, tables
from zoo.datasets.custom.options import CustomOptions


def column(cells, separator=";", other="7", **options):
    """The values of a feature with these cells."""
    rows = [f'n{row}{separator}"{cell}"{separator}{other}{separator}{row % 2}' for row, cell in enumerate(cells * 4)]
    Path("nodes.csv").write_text("\n".join([separator.join(["id", "v", "w", "role"]), *rows]), encoding="utf-8")
    Path("edges.csv").write_text("source,target\nn0,n1")
    are_dates = "2024" in cells[0]
    return load(numeric="v" if are_dates else (), **options).x[: len(cells), 0].tolist()


def days(*parts):
    return (date(*parts) - date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("cells", "arguments", "expected"),
    [
        (["1,250", "413"], {"separator": ","}, [1250, 413]),
        (["1,250.5", "2,000"], {}, [1250.5, 2000]),
        (["1.250,5", "2.000"], {"separator": "\t"}, [1250.5, 2000]),
        (["1.250.000", "2.000", "3"], {}, [1_250_000, 2000, 3]),
        (["1 250,5", "12\u00a0000", "1'000"], {}, [1250.5, 12_000, 1000]),
        (["12,34,567", "3"], {}, [1_234_567, 3]),
        (["1.250", "413"], {"other": "0,5"}, [1250, 413]),
        (["1.250", "413"], {"decimal": "comma"}, [1250, 413]),
        (["1,250", "2,125"], {}, [1.25, 2.125]),
        (["1.250", "0.125"], {}, [1.25, 0.125]),
        (["1.125", "3"], {"separator": ","}, [1.125, 3]),
        (["5%", "12,5 %", "0"], {}, [0.05, 0.125, 0]),
        (["$5.50", "-$1,200.00", "($3.00)", "4"], {"separator": ","}, [5.5, -1200, -3, 4]),
        (["5,50 €", "−2 €"], {}, [5.5, -2]),
        ([">10000", "< 0.5", "≤3", "1e2"], {}, [10_000, 0.5, 3, 100]),
        (
            ["2024-01-05", "2024/2/1", "3 Mar 2024", "Apr 4, 2024"],
            {},
            [days(2024, *d) for d in [(1, 5), (2, 1), (3, 3), (4, 4)]],
        ),
        (["05.01.2024", "06.02.2024"], {}, [days(2024, 1, 5), days(2024, 2, 6)]),
        (["01/02/2024", "01/13/24"], {}, [days(2024, 1, 2), days(2024, 1, 13)]),
        (["01/02/2024", "13/01/2024"], {}, [days(2024, 2, 1), days(2024, 1, 13)]),
        (["01/02/2024", "03/04/2024"], {"dates": "day-first"}, [days(2024, 2, 1), days(2024, 4, 3)]),
        (["2024-01-05T12:00:00Z", "2024-01-05 14:00:01+02:00"], {}, days(2024, 1, 5) + 0.5 + np.arange(2) / 86_400),
    ],
    ids=str,
)
def test_a_number_keeps_its_meaning(cells, arguments, expected):
    found = np.array(column(cells, **arguments))
    assert found[0] == pytest.approx(expected[0])
    np.testing.assert_allclose(np.diff(found), np.diff(expected), rtol=1e-5)


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        *((["1,250", "413"], separator, "thousands separator") for separator in ";\t"),
        *((["1.250", "413"], separator, "thousands separator") for separator in ";\t,"),
        (["1.250", "1.933"], ";", "data.decimal"),
        (["1,250", "1,933"], "\t", "data.decimal"),
        (["1.5", "1.25", "2,5"], ";", "'2,5' does not fit the decimal point"),
        (["5%", "5"], ";", "'5' is not in %"),
        (["$5", "€5"], ";", "'€5' is not in"),
        (["01/02/2024", "03/04/2024"], ";", "data.dates"),
        (["13/01/2024", "01/13/2024"], ";", "'01/13/2024' is no date"),
        (["2024-01-05", "2024-02-30"], ";", "'2024-02-30' is no date"),
    ],
    ids=str,
)
def test_what_is_truly_ambiguous_is_refused(cells, separator, message):
    with pytest.raises(zoo.ZooError, match=message):
        column(cells, separator)


def test_new_rows_are_read_as_the_training_file_showed(command):
    nodes, edges = tables()
    save(
        nodes.assign(age=["1.250.000", "2.000", "3"] * 20, city=["13/01/2024", "01/02/2024", ""] * 20), edges, sep="\t"
    )
    run(command, "--column", "numeric=city")
    save(nodes.assign(age="2.000", city="01/02/2024"), edges.assign(weight=1), sep="\t")
    assert as_read_by("run").x[0, :2].tolist() == [2000, days(2024, 2, 1)]


def test_truth_values_in_any_case_are_two_values():
    nodes, edges = tables()
    save(nodes.assign(city=["True", "TRUE", "false", "False"] * 15, role=["yes", "No", "YES", "no", "N/A"] * 12), edges)
    data = load()
    assert data.x[:4, 0].tolist() == [1, 1, 2, 2]
    assert (data.categories, data.task.out_dim, data.y[0] == data.y[2], data.y[4]) == ((3,), 2, True, -1)


def packed(name, compress):
    def write(text):
        Path(name).write_bytes(compress(text.encode()))
        return name

    return write


def zipped(text):
    with zipfile.ZipFile("edges.zip", "w") as archive:
        archive.writestr("edges.csv", text)
    return "edges.zip"


def as_text(change, encoding="utf-8"):
    return packed("edges.txt", lambda content: change(content.decode()).encode(encoding))


EDGES = {
    "gzip": packed("edges.csv.gz", gzip.compress),
    "bzip2": packed("edges.csv.bz2", bz2.compress),
    "xz": packed("edges.csv.xz", lzma.compress),
    "zip": zipped,
    "UTF-16": as_text(lambda text: text.replace(",", "\t"), "utf-16"),
    "Windows-1252": as_text(lambda text: "Café export\n" + text, "cp1252"),
    "old Mac": as_text(lambda text: text.replace("\n", "\r")),
    "spaces": as_text(lambda text: "Edges by source and target\n" + text.replace(",", "   ")),
    "SNAP": as_text(
        lambda text: "# A graph with a source\n# FromNodeId\tToNodeId\n" + text.partition("\n")[2].replace(",", "\t")
    ),
    "commented header": as_text(lambda text: "# " + text.replace(",", " ")),
    "comments": as_text(lambda text: text.replace("\n", '\n# an "aside, with a comma\n', 3)),
    "decimals": as_text(lambda text: text.replace("\n", ".0\n").replace("target.0", "target")),
}


@pytest.mark.parametrize("form", EDGES)
def test_an_edge_list_as_it_is_saved(form):
    nodes, edges = (table.replace("user ", "", regex=True) for table in tables())
    save(nodes, edges[["source", "target"]])
    files = zoo.Files("nodes.csv", EDGES[form](Path("edges.csv").read_text()))
    found = read_own(files, CustomOptions.parse({"label": "role"}))
    assert (found.digest(), found.warnings) == (load().digest(), [])


def test_windows_text_keeps_its_letters():
    save(*tables(), encoding="cp1252")
    assert encoder_of(zoo.Files("nodes.csv", "edges.csv")).nodes[0].categories == ("Köln", "Lima", "Oslo")


def test_an_id_with_decimals_is_itself_where_a_node_has_that_name():
    Path("nodes.csv").write_text("id,role\n22,a\n22.0,b\n7.0,a\n#tag,b")
    Path("edges.csv").write_text("source,target\n22.0,7\n#tag,22")
    assert [end.tolist() for end in load().graph.edges()] == [[1, 3], [2, 0]]


@pytest.mark.parametrize(
    ("marks", "ending", "message"),
    [((10, 30), "\n", "line 12: a quotation mark opens"), ((10, 11), "\n", "line 12"), ((20,), "", "line 22: a quot")],
)
def test_rows_never_vanish_into_a_quoted_cell(marks, ending, message):
    rows = [f"{row},{row % 2}," + '"' * (row in marks) + "ok" for row in range(40)]
    Path("nodes.csv").write_text("\n".join(["id,role,note", *rows]) + ending)
    Path("edges.csv").write_text("source,target\n0,1")
    with pytest.raises(zoo.ZooError, match=message):
        load()


def test_a_cell_may_span_lines_and_a_short_row_is_refused():
    rows = [f'{row},{row % 2},"first line\n# second line"' for row in range(8)]
    Path("nodes.csv").write_text("\n".join(["id,role,note", *rows, "8,0,"]))
    Path("edges.csv").write_text("source,target\n0,1")
    assert len(load().y) == 9
    Path("nodes.csv").write_text("\n".join(["id,role,note", *rows, "8,0"]))
    with pytest.raises(zoo.ZooError, match="line 18: it has 2 of the header's 3 cells"):
        load()


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv.gz", b"id\n1"), ("a.xlsx", b"PK\x03\x04\x00\x00"), ("a.zip", b"id")]
)
def test_a_file_that_is_not_what_its_name_says_is_refused(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(zoo.ZooError, match=name):
        read_own(zoo.Files(name, name), CustomOptions())


@pytest.mark.parametrize(
    ("files", "options", "sizes"),
    [
        (
            ("snap/email-Eu-core-department-labels.txt", "snap/email-Eu-core.txt"),
            {"label": "department"},
            (1005, 25_571, 42, 2),
        ),
        (
            ("musae/ENGB_target.csv", "musae/ENGB_edges.csv"),
            {"label": "mature", "id": "new_id", "source": "from", "target": "to"},
            (7126, 35_324, 2, 3),
        ),
        (
            ("lastfm-asia/lastfm_asia_target.csv", "lastfm-asia/lastfm_asia_edges.csv"),
            {"label": "target", "source": "node_1", "target": "node_2"},
            (7624, 27_806, 18, 2),
        ),
    ],
    ids=["snap", "musae", "lastfm-asia"],
)
def test_real_graphs_are_read_as_they_are(real_data, files, options, sizes):
    data = read_own(zoo.Files(*(real_data(file) / file for file in files)), CustomOptions.parse(options))
    assert (len(data.y), data.graph.num_edges(), data.task.out_dim, data.signature.in_dim) == sizes
