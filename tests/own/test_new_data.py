"""New data is read as the training data was."""

import dgl
import numpy as np
import pandas as pd
import pytest
import torch

import zoo
from tests.own_files import as_read_by, tables
from tests.rows.graphs import accounts, fit
from tests.shops import KEYS, orders, tastes

ROLE = {"data.label": "role"}


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (["Oslo", "Köln"], ["OSLO", "Ko\u0308ln"]),
        ([101, 205], [101.0, 205.0]),
        (["101.0", "205.0"], ["101", "205"]),
        (["a", "A"], ["a", "A"]),
    ],
)
def test_a_category_is_itself_however_it_is_written(trained, given):
    nodes, edges = tables()
    choice = np.arange(len(nodes)) // 2 % 2
    old, new = ((nodes.assign(city=np.array(names)[choice]), edges) for names in (trained, given))
    fit("constant", old, **ROLE, **{"data.categorical": "city"})
    found, expected = as_read_by("run", new).x, as_read_by("run", old).x
    assert torch.equal(found, expected)
    assert len(found[:, 0].unique()) == 2


def test_day_first_stays_day_first():
    nodes, edges = accounts()
    days = pd.to_datetime(nodes["time"])
    fit("constant", (nodes.assign(time=days.dt.strftime("%d/%m/%Y")), edges), **{"data.label": "kind"})
    days = pd.to_datetime({"year": 2024, "month": days.dt.month, "day": days.dt.day.clip(upper=12)})
    in_doubt, plain = ((nodes.assign(time=own), edges) for own in (days.dt.strftime("%d/%m/%Y"), days))
    np.testing.assert_array_equal(as_read_by("run", in_doubt).times, as_read_by("run", plain).times)


@pytest.mark.parametrize("model", ["sage", "boosted-trees"])
def test_an_empty_relation_is_fine(model):
    nodes, relations = tastes()
    predictor = fit(model, (nodes, relations), **{"data.label": "taste"}).predictor
    relations["user", "hates", "item"] = relations["user", "hates", "item"][:0]
    assert len(predictor.predict((nodes, relations))) == len(nodes["user"])


def test_an_empty_table_is_fine():
    shop = orders(100)
    shop["user"] = shop["user"].assign(old=shop["user"]["age"] > 40).drop(columns=["age", "joined"])
    shop["order"] = shop["order"].drop(columns="placed")
    predictor = fit("boosted-trees", (shop, {}), **{"data.label": "user.old", "data.keys": KEYS}).predictor
    for name, table in (shop | {"order": shop["order"][:0]}).items():
        table.to_csv(f"{name}.csv", index=False)
    assert len(predictor.predict(zoo.Files({name: f"{name}.csv" for name in shop}))) == len(shop["user"])


def test_a_heterographs_features_may_be_named_h():
    def width(name):
        graph = dgl.heterograph({("user", "buys", "item"): (torch.arange(60), torch.arange(60) % 9)})
        graph.nodes["user"].data["label"] = torch.arange(60) % 2
        graph.nodes["item"].data[name] = torch.arange(27.0).view(9, 3).sin()
        zoo.train("constant", graph, out=name)
        return as_read_by(name, graph).x.shape[1]

    assert width("h") == width("feat") >= 3
