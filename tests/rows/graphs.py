"""Small graphs with links to find, labelled edges, or times."""

import numpy as np
import pandas as pd

import zoo

QUICK = {"model.hidden": 16, "train.epochs": 6, "train.eval_every": 3, "train.batch_size": 512, "train.lr": 0.02}


def fit(model, data, out="run", **settings):
    is_network = model in zoo.list_models()
    quick = QUICK | ({"model.k": 8} if model.startswith("s2") else {}) if is_network else {}
    return zoo.train(model, data, settings=quick | {"data.pair_eigenpairs": 8} | settings, out=out)


def table(pairs):
    return pd.DataFrame({"source": [f"n{u}" for u, _ in pairs], "target": [f"n{v}" for _, v in pairs]})


def nearby(size=120, seed=0):
    """Points in a square, joined where they are near."""
    points = np.random.default_rng(seed).random((size, 2))
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    return table(np.argwhere(np.triu(distances < 1.6 / np.sqrt(size), 1)))


def two_sided(seed=0):
    """Users, who buy the products of their own taste."""
    rng = np.random.default_rng(seed)
    pairs = np.argwhere(rng.random((60, 30)) < np.where(np.arange(60)[:, None] % 3 == np.arange(30) % 3, 0.6, 0.01))
    return table(pairs + np.array([0, 100]))


def dates(days):
    return (np.datetime64("2024-01-01") + days).astype(str)


def payments(count=900, size=60, seed=0):
    """A payment is mostly bad if its target is. Which nodes are bad changes with the time."""
    rng = np.random.default_rng(seed)
    pairs = rng.integers(size, size=(count, 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    days = np.sort(rng.integers(300, size=len(pairs)))
    is_bad = (pairs[:, 1] % 3 == (days + 7 * pairs[:, 1]) // 150 % 3) != (rng.random(len(pairs)) < 0.03)
    return table(pairs).assign(time=dates(days), amount=rng.random(len(pairs)), bad=np.where(is_bad, "yes", "no"))


def accounts(size=300, seed=0):
    """Each new account joins three older ones, mostly of its kind."""
    rng = np.random.default_rng(seed)
    kinds, days = rng.integers(2, size=size), np.sort(rng.integers(200, size=size))
    pairs = [(new, old) for new in range(20, size) for old in rng.choice(np.flatnonzero(kinds[:new] == kinds[new]), 3)]
    nodes = pd.DataFrame({"id": [f"n{number}" for number in range(size)], "time": dates(days), "kind": kinds})
    return nodes.assign(x=rng.normal(size=size)), table(pairs)
