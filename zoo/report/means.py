"""Results that the leaderboard joins into one, as a dataset's `Pooling` says."""

import json
import re
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import Any

from zoo.datasets.catalog import Pooling, dataset_entry, list_datasets
from zoo.report.commands import command_of
from zoo.runs.result import Result
from zoo.utils.console import counted


def pooled(results: Iterable[Result], keeps_each: bool) -> Iterator[Result]:
    """Join one method's results that differ only in the pooled setting. With `keeps_each`, yield those too."""
    methods: dict[tuple[Pooling, str], dict[Any, Result]] = {}
    for result in results:
        pooling = dataset_entry(result.dataset).pooling if result.dataset in list_datasets() else None
        is_joined = pooling is not None and pooling.setting not in result.settings["data"]
        method = None if pooling is None or is_joined else _method(result, pooling)
        if pooling is None or method is None:
            yield result
            continue
        by_value = methods.setdefault((pooling, method), {})
        value = result.settings["data"][pooling.setting]
        if value in by_value:
            yield by_value[value]  # an older result of the very same method
        by_value[value] = result
    for (pooling, _), by_value in methods.items():
        if keeps_each or len(by_value) == 1:
            yield from by_value.values()
        if len(by_value) > 1:
            yield _joined(dict(sorted(by_value.items())), pooling)


def _method(result: Result, pooling: Pooling) -> str | None:
    """Return what results must share to be joined, or None if this one cannot be."""
    if pooling.averages:
        is_usable = result.summary("test")[0] is not None
        return json.dumps([result.model, _command(result, pooling), result.protocol_changes]) if is_usable else None
    if result.command is not None or result.hardware is None:
        return None
    settings = result.settings | {"data": result.settings["data"] | {pooling.setting: None}}
    runs = [(run.split, run.seed) for run in result.runs]
    return json.dumps([result.model, result.recipe, settings, runs], sort_keys=True)


def _command(result: Result, pooling: Pooling) -> str:
    return re.sub(rf" --set data\.{pooling.setting}=\S+", "", command_of(result))


def _joined(by_value: dict[Any, Result], pooling: Pooling) -> Result:
    results, values = list(by_value.values()), list(by_value)
    first, key = results[0], f"data.{pooling.setting}"
    heading = counted(len(results), pooling.noun)
    if pooling.averages:
        means = {part: fmean(result.summary(part)[0] or 0 for result in results) for part in ("val", "test")}
        seconds = fmean(result.finished[0].seconds or 0 for result in results)
        runs = [first.finished[0].model_copy(update=means | {"seconds": seconds})]
        heading = (
            f"mean of {heading}" if set(values) == set(pooling.usual) else f"mean of {heading} ({', '.join(values)})"
        )
    else:
        runs = [run for result in results for run in result.runs]
        if values != list(range(len(values))):
            heading += f" ({pooling.setting}s {', '.join(map(str, values))})"
    data = {name: value for name, value in first.settings["data"].items() if name != pooling.setting}
    command = _command(first, pooling)
    changes = {
        "runs": tuple(runs),
        "settings": first.settings | {"data": data},
        "protocol_changes": (heading, *first.protocol_changes),
        "modified": tuple(name for name in first.modified if name != key),
        "command": command and f"{command} --set {key}={pooling.setting.upper()}",
    }
    return first.model_copy(update=changes)
