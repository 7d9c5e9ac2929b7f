"""Two properties of generated databases: noise scores chance, and what comes later changes no prediction.

Each database spells its labels or links out on some route that a model must not see, in one of several forms of time.
"""

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.rows.graphs import fit

pytestmark = pytest.mark.slow

START = pd.Timestamp("2023-01-01")
SECOND = pd.Timedelta(seconds=1)
SPELLINGS = {
    "dates": lambda times: times,
    "text": lambda times: times.strftime("%Y-%m-%d %H:%M:%S+00"),
    "digits": lambda times: times.strftime("%Y%m%d").astype(int),
    "seconds and milliseconds": lambda times: (times - pd.Timestamp(0)) // SECOND * np.resize([1, 1000], len(times)),
    "nanoseconds": lambda times: (times - pd.Timestamp(0)) // SECOND * 10**9,
}


def launches(seed, size=500):
    """A product's label is a coin flip, which decides its later orders, their lines and its reviews.

    Return a function that gives the data as it stood on some day, the keys, and the products' days.
    """
    rng = np.random.default_rng(seed)
    spell = list(SPELLINGS.values())[seed % len(SPELLINGS)]
    days, is_hit = np.sort(rng.integers(300, size=size)), rng.integers(2, size=size)
    sold, reviewed = (np.repeat(np.arange(size), rng.poisson(0.5 + rng.integers(2, 5) * is_hit)) for _ in range(2))
    order_days, review_days = (days[rows] + rng.integers(1, 40, len(rows)) for rows in (sold, reviewed))

    def dated(table, own_days):
        return pd.DataFrame(table).assign(time=spell(START + pd.to_timedelta(own_days, "D")))

    makers = pd.DataFrame({"id": range(40), "staff": rng.normal(size=40)})
    products = dated({"id": range(size), "maker": rng.integers(40, size=size), "hit": is_hit}, days)
    orders = dated({"id": range(len(sold)), "total": is_hit[sold] + rng.random(len(sold))}, order_days)
    lines = pd.DataFrame({"id": orders["id"], "order": orders["id"], "product": sold, "count": 1 + is_hit[sold]})
    reviews = dated({"source": rng.integers(40, size=len(reviewed)), "target": reviewed}, review_days)

    def until(day):
        tables = {"maker": makers, "product": products[days <= day]}
        tables |= {"order": orders[order_days <= day], "line": lines[order_days <= day]}
        return tables, {("maker", "reviews", "product"): reviews[review_days <= day]}

    return until, {"product.maker": "maker", "line.order": "order", "line.product": "product"}, days


@pytest.mark.parametrize(("seed", "model"), list(enumerate(["boosted-trees"] * 4 + ["sage"])))
def test_noise_in_time_scores_chance_and_the_future_changes_no_prediction(seed, model):
    until, keys, days = launches(seed)
    result = fit(model, until(np.inf), **{"data.label": "product.hit", "data.keys": keys, "data.metric": "roc-auc"})
    assert abs(result["test_mean"] - 0.5) < 0.17  # three standard errors of 100 rows
    day = np.random.default_rng(seed).integers(100, 280)
    whole, past = (result.predictor.predict(until(last))["p_1"] for last in (np.inf, day))
    assert len(past) == (days <= day).sum()
    np.testing.assert_allclose(past, whole[: len(past)], atol=1e-5)


def purchases(route, seed):
    """Random links between users and items, which another relation or table may spell out."""
    rng = np.random.default_rng(seed)
    users, items = rng.integers(150, 250, 2)
    pairs = np.argwhere(rng.random((users, items)) < (0.01 if route == "sparse" else 0.05))
    links = pd.DataFrame(pairs, columns=["source", "target"])
    nodes = {"user": pd.DataFrame({"id": range(users)}), "item": pd.DataFrame({"id": range(items)})}
    relations, keys = {("user", "buys", "item"): links}, {}
    if route == "twin":
        relations["user", "views", "item"] = links.sample(frac=0.9, random_state=seed)
    elif route == "reverse":
        relations["item", "reaches", "user"] = links[1:].set_axis(["target", "source"], axis=1)
    elif route == "keys":
        nodes["order"] = links.set_axis(["buyer", "bought"], axis=1)
        keys = {"order.buyer": "user", "order.bought": "item"}
    elif route == "sparse":  # many nodes have one link, and only that makes them known
        nodes = {}
    return (nodes, relations), {"data.task": "links", "data.relation": "user:buys:item", "data.keys": keys}


@pytest.mark.parametrize(("seed", "route"), list(enumerate(["twin", "reverse", "keys", "sparse"])))
def test_random_links_score_chance_whatever_spells_them_out(seed, route):
    data, settings = purchases(route, seed)
    result = fit("boosted-trees", data, **settings)
    scores = result["runs"][0]["scores"]["test"]
    assert abs(scores["roc-auc"] - 0.5) < 1.5 * scores["roc-auc-margin"]
    assert scores["mrr"] < 0.09  # by chance about 0.03


def test_new_rows_need_their_history_and_use_every_label_that_was_known():
    rng, size, old = np.random.default_rng(0), 1260, 1200
    customers, is_risky = np.arange(size) // 12 + rng.integers(20, size=size), rng.random(130) < 0.4
    times = START + pd.to_timedelta(np.arange(size), "h")
    orders = pd.DataFrame({"id": range(size), "customer": customers, "time": times, "bad": 1 * is_risky[customers]})

    def data(rows):
        return {"order": rows, "customer": pd.DataFrame({"id": range(130)})}, {}

    settings = {
        "data.label": "order.bad",
        "data.keys": {"order.customer": "customer"},
        "data.numeric": "order.customer",
    }
    predictor = fit("boosted-trees", data(orders[:old]), **settings).predictor
    now = orders.assign(bad=orders["bad"].astype("Int64").where(orders["id"] < old))
    renamed = now.assign(id=now["id"].mask(now["id"].between(0.8 * old, old - 1), now["id"] + 10_000))
    found, expected = (predictor.predict(data(rows))["p_1"][old:] for rows in (now, renamed))
    np.testing.assert_allclose(found, expected, atol=1e-6)  # the labels of the test period count as any others
    assert ((found - orders["bad"][old:]).abs() < 0.1).mean() > 0.3  # only an earlier label makes a row certain
    with pytest.raises(zoo.ZooError, match=r"data\.history"):
        predictor.predict(data(now[old:]))
