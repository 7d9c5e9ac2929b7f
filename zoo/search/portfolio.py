"""The models that a comparison tries by default, and their order."""

import tomllib
from pathlib import Path
from typing import NamedTuple, Self

from zoo.datasets.own.encoder import encode
from zoo.datasets.problem import Problem
from zoo.registry import baseline_entry, list_baselines
from zoo.runs.request import kind_of_data
from zoo.search.network_space import Tuning

PORTFOLIO = Path(__file__).with_name("portfolio.toml")


class Portfolio(NamedTuple):
    order: list[str]
    """The models, each as often as it gets a trial before the others' later ones."""
    tuning: Tuning

    @classmethod
    def of(cls, problem: Problem) -> Self:
        dataset = encode(problem)[1]
        portfolio = tomllib.loads(PORTFOLIO.read_text(encoding="utf-8"))[kind_of_data(dataset)]
        is_directed = getattr(dataset, "directed", not dataset.graphs.symmetric)
        has = {None: True, "direction": is_directed, "edge-features": dataset.edge_values is not None}
        listed = [entry["model"] for entry in portfolio["order"] if has[entry.get("needs")]]
        unsuited = [name for name in list_baselines() if baseline_entry(name).baseline.unsupported_reason(dataset)]
        others = [name for name in list_baselines() if name not in listed]
        order = [name for name in [*others, *listed] if name not in unsuited]
        return cls(order, Tuning(tried=portfolio.get("tried", ()) if problem.is_one_own_graph else ()))
