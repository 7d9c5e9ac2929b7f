"""Where a guess would decide a score, the zoo asks. Where the data says what it means, it follows."""

import shlex

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, TemporalData
from torch_geometric.transforms import RandomLinkSplit

import zoo
from tests.own_files import FILES, save, tables
from tests.rows.graphs import nearby, two_sided
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import read_problem

SIZE = 200
RNG = np.random.default_rng(0)
SECONDS = 1_700_000_000 + 86_400 * RNG.permutation(SIZE)
TIMES = {
    "dates": pd.to_datetime(SECONDS, unit="s"),
    "postgres": pd.to_datetime(SECONDS, unit="s").strftime("%Y-%m-%d %H:%M:%S+00"),
    "digits": pd.to_datetime(SECONDS, unit="s").strftime("%Y%m%d").astype(int),
    "mixed units": SECONDS * np.resize([1, 1000], SIZE),
    **{f"1e-{power} s": SECONDS * 10**power for power in (0, 3, 6, 9)},
}
LABELS = RNG.integers(2, size=SIZE)


def read(data, **options):
    return read_problem(data, CustomOptions.parse(options))


def shop(**columns):
    orders = pd.DataFrame({"id": range(SIZE), "user": np.arange(SIZE) % 50, "cost": np.sin(range(SIZE)), "y": LABELS})
    return {"order": orders.assign(**columns), "user": pd.DataFrame({"id": range(50), "age": np.cos(range(50))})}


def read_shop(nodes, keys=(), **options):
    return read((nodes, {}), label="order.y", keys={"order.user": "user", **dict(keys)}, **options)


@pytest.mark.parametrize("spelling", TIMES)
def test_a_time_is_asked_about_unless_its_name_or_a_flag_gives_it_a_role(spelling):
    with pytest.raises(zoo.ZooError, match=r"time=order\.placed.*numeric=order\.placed.*ignore=order\.placed"):
        read_shop(shop(placed=TIMES[spelling]))
    for problem in read_shop(shop(time=TIMES[spelling])), read_shop(shop(placed=TIMES[spelling]), time="placed"):
        train, _, test = (
            SECONDS[[int(name.removeprefix("order:")) for name in problem.item_names[part]]]
            for part in problem.dataset.splits[0]
        )
        assert train.max() < test.min()


def test_all_questions_come_in_one_message_whose_flags_answer_them(command):
    nodes, edges = tables(SIZE)
    save(nodes.assign(joined=TIMES["dates"], **{"last seen": TIMES["1e-3 s"]}), edges)
    words = ["run", "--model=gcn", *FILES, "--label=role", "--print-config"]
    head, *questions = command(*words, code=2).splitlines()
    assert (head, len(questions)) == ("Error: The data leaves 2 questions open.", 2)
    command(*words, *(word for text in questions for word in shlex.split(text.rpartition(", or ")[2].rstrip("."))))


def test_ids_at_both_ends_may_be_two_sets():
    pairs = two_sided().replace("n", "", regex=True).astype(int) % 100
    with pytest.raises(zoo.ZooError, match=r"data\.bipartite=false.*--edges"):
        read(pairs, task="links")
    assert read(pairs, task="links", bipartite=False).dataset.graphs.num_nodes == 60
    assert read(({}, {("user", "item"): pairs}), task="links").dataset.graphs.num_nodes == 90


def test_a_key_with_two_possible_targets():
    nodes = shop()
    nodes["user"]["code"] = np.roll(np.arange(50), 7)
    with pytest.raises(zoo.ZooError, match=r"id=user\.code or --column id=user\.id"):
        read_shop(nodes)
    by_code = read_shop(nodes, id="user.code", ignore="user.id").dataset.graphs
    assert not np.array_equal(by_code.edges(), read_shop(nodes, ignore="user.code").dataset.graphs.edges())


def test_what_copies_the_label_is_left_out_on_every_route():
    statuses = {"status": pd.DataFrame({"id": [1, 2], "name": ["open", "closed"]})}
    by_key = read_shop(shop(status=1 + LABELS) | statuses, {"order.status": "status"})
    assert len(by_key.dataset.graphs.sources) == len(read_shop(shop()).dataset.graphs.sources)
    bills = {"bill": pd.DataFrame({"order": range(SIZE), "paid": LABELS, "sum": np.tan(range(SIZE))})}
    by_table = read_shop(shop() | bills, {"bill.order": "order"})
    notes = [f"the parcel number {row} went {('out', 'back')[label]} today" for row, label in enumerate(LABELS)]
    by_text = read_shop(shop(y=np.where(LABELS, "back", "out"), note=notes))
    for problem, name in (by_table, "bill.paid"), (by_text, "order.note"):
        assert name not in problem.nodes.columns
        assert any(f"{name} copies" in warning for warning in problem.dataset.warnings)


def test_what_may_only_foretell_the_label_is_asked_about():
    refunds = {"refund": pd.DataFrame({"order": np.flatnonzero(LABELS)})}
    with pytest.raises(zoo.ZooError, match=r"How many rows refund\.order.*numeric=refund\.order"):
        read_shop(shop() | refunds, {"refund.order": "order"})
    ignored = read_shop(shop() | refunds, {"refund.order": "order"}, ignore="refund.order")
    assert len(ignored.dataset.graphs.sources) == len(read_shop(shop()).dataset.graphs.sources)
    notes = [f"the parcel number {row} was {('fine', 'torn')[label]} today" for row, label in enumerate(LABELS)]
    with pytest.raises(zoo.ZooError, match=r"A word in order\.note gives"):
        read_shop(shop(note=notes))


@pytest.mark.parametrize(("column", "yes", "no"), [("weight", 2.5, 0), ("label", 1, 0), ("label", "true", "false")])
def test_a_row_that_is_marked_as_no_link_is_none(column, yes, no):
    links, others = nearby(), nearby(seed=1)
    found = read(pd.concat([links.assign(**{column: yes}), others.assign(**{column: no})]), task="links")
    assert len(found.dataset.graphs.sources) == len(read(links, task="links").dataset.graphs.sources)


@pytest.mark.parametrize("stated", ["Directed", "Undirected"])
def test_gephis_type_gives_the_direction(stated):
    nodes, edges = tables()
    problem = read((nodes, edges.assign(Type=stated)), label="role")
    assert problem.options.directed == (stated == "Directed")


def test_a_graph_objects_time_splits_it_and_its_own_link_split_is_refused():
    ends, times = torch.tensor(RNG.integers(50, size=(2, SIZE))), torch.tensor(SECONDS)
    for graph in Data(edge_index=ends, time=times, num_nodes=50), TemporalData(src=ends[0], dst=ends[1], t=times):
        dataset = read(graph, task="links").dataset
        assert dataset.times[dataset.splits[0].train].max() < dataset.times[dataset.splits[0].test].min()
    parts = RandomLinkSplit()(Data(edge_index=ends, num_nodes=50))
    for data in parts, parts[0]:
        with pytest.raises(zoo.ZooError, match="RandomLinkSplit"):
            read(data, task="links")
