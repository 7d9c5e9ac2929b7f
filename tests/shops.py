"""Small databases whose labels only their relations give away."""

import numpy as np
import pandas as pd

KEYS = {"order.user": "user", "order.item": "item"}


def tastes(users=150, items=40, seed=0):
    """A user likes three items of the own kind and hates three of the other, so the joined graph tells nothing."""
    rng = np.random.default_rng(seed)
    kinds = rng.integers(2, size=users)
    nodes = {
        "user": pd.DataFrame({"id": range(users), "age": rng.normal(40, 9, users), "taste": np.where(kinds, "a", "b")}),
        "item": pd.DataFrame(
            {"id": range(items), "price": 1000 + 60 * (np.arange(items) % 2) + rng.normal(0, 5, items)}
        ),
    }

    def relation(kinds):
        halves = np.concatenate([rng.choice(items // 2, 3, replace=False) for _ in kinds])
        return pd.DataFrame({"source": np.arange(users).repeat(3), "target": 2 * halves + kinds.repeat(3)})

    return nodes, {("user", "likes", "item"): relation(kinds), ("user", "hates", "item"): relation(1 - kinds)}


def orders(count=600, seed=0):
    """Dated orders with two keys. An order is returned if its item is fragile."""
    rng = np.random.default_rng(seed)
    items = pd.DataFrame({"item_id": [f"i{i}" for i in range(30)], "fragile": np.arange(30) % 2 == 0})
    users = pd.DataFrame({"user_id": range(50), "joined": pd.Timestamp("2019-01-01"), "age": rng.normal(40, 9, 50)})
    bought = rng.integers(30, size=count)
    table = pd.DataFrame({"user": rng.integers(50, size=count), "item": items["item_id"].to_numpy()[bought]})
    table["placed"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(count), "h")
    table["returned"] = np.where((bought % 2 == 0) ^ (rng.random(count) < 0.05), "yes", "no")
    return {"user": users, "item": items, "order": table}
