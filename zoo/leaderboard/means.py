"""Results that are reported as one mean: over MoleculeACE's sets, and over the generated graphs of dsbm."""

import json
import re
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import Any

from zoo.datasets.options import PINNED_TARGETS
from zoo.leaderboard.records import Record


def over_sets(records: Iterable[Record], keeps_each: bool) -> Iterator[Record]:
    """MoleculeACE is reported as a mean over its sets, so one method's results on several become one."""
    methods: dict[Any, dict[str, Record]] = {}
    for record in records:
        if record.dataset != "moleculeace" or record.summary("test")[0] is None:
            yield record
            continue
        command = record.command().replace(f" --set data.target={(target := record.settings['data']['target'])}", "")
        methods.setdefault((record.model, command, record.departures), {})[target] = record
    for (_, command, departures), sets in methods.items():
        first, *others = sets.values()
        yield from sets.values() if keeps_each or not others else ()
        if others:
            means = {part: fmean(record.summary(part)[0] or 0 for record in sets.values()) for part in ("val", "test")}
            run = first.finished[0].model_copy(
                update=means | {"seconds": fmean(r.finished[0].seconds or 0 for r in sets.values())}
            )
            names = "" if set(sets) == set(PINNED_TARGETS) else f" ({', '.join(sorted(sets))})"
            merged: dict[str, Any] = {
                "runs": (run,),
                "settings": {},
                "departures": (f"mean of {len(sets)} sets{names}", *departures),
            }
            merged |= {"modified": tuple(key for key in first.modified if key != "data.target")}
            yield first.model_copy(update=merged | {"compared_by": command and f"{command} --set data.target=SET"})


def over_graphs(records: Iterable[Record], keeps_each: bool) -> Iterator[Record]:
    """The splits of dsbm share one graph, so results that differ only in ``data.seed`` pool their runs."""
    methods: dict[Any, dict[int, Record]] = {}
    for record in records:
        if record.dataset != "dsbm" or record.compared_by is not None or record.parameters is None:
            yield record
            continue
        settings = record.settings | {"data": record.settings["data"] | {"seed": 0}}
        runs = tuple((run.split, run.seed) for run in record.runs)
        graphs = methods.setdefault((record.model, record.recipe, json.dumps(settings, sort_keys=True), runs), {})
        if graphs.setdefault(record.settings["data"]["seed"], record) is not record:
            yield record
    for (_, _, settings_text, _), graphs in methods.items():
        first, *others = graphs.values()
        yield from graphs.values() if keeps_each or not others else ()
        if others:
            seeds = sorted(graphs)
            named = "" if seeds == list(range(len(seeds))) else f" (seeds {', '.join(map(str, seeds))})"
            command = re.sub(r" --set data\.seed=\d+", "", first.command())
            merged = {
                "runs": tuple(run for seed in seeds for run in graphs[seed].runs),
                "settings": json.loads(settings_text),
                "departures": (f"{len(seeds)} graphs{named}", *first.departures),
                "modified": tuple(key for key in first.modified if key != "data.seed"),
                "compared_by": f"{command} --set data.seed=SEED",
            }
            yield first.model_copy(update=merged)
