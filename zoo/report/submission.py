"""The fields that OGB's leaderboard asks of a submission."""

import json
from collections.abc import Sequence

from zoo.datasets.catalog import dataset_entry, list_datasets
from zoo.report.boards import protocol_of
from zoo.report.commands import command_of
from zoo.report.tables import score_text
from zoo.runs.result import Result
from zoo.utils.errors import ZooError

FEWEST_SEEDS = 10


def as_submissions(results: Sequence[Result]) -> str:
    datasets = [name for name in list_datasets() if dataset_entry(name).on_ogb_leaderboard]
    chosen = [result for result in results if result.dataset in datasets]
    if not chosen:
        raise ZooError(f"There is no result on {' or '.join(datasets)} here. Give the folder of such a run.")
    return json.dumps(list(map(_fields, chosen)), indent=2, ensure_ascii=False) + "\n"


def _fields(result: Result) -> dict[str, str | int | None]:
    name, seeds = f"{result.model} on {result.dataset}", len({run.seed for run in result.finished})
    if protocol := protocol_of(result):
        raise ZooError(f"{name} is not on the official protocol ({protocol}), so it cannot be submitted.")
    if len(result.finished) < len(result.runs):
        raise ZooError(f"{name} has failed runs, and OGB counts every seed. Lower train.lr and train it again.")
    if seeds < FEWEST_SEEDS:
        numbers = ",".join(map(str, range(FEWEST_SEEDS)))
        raise ZooError(
            f"OGB asks for {FEWEST_SEEDS} seeds, and {name} has {seeds}. Run it again with --seeds {numbers}."
        )
    return {
        "Dataset": result.dataset,
        "Method": result.model,
        "External data": "No",
        "Test accuracy": score_text(*result.summary("test")),
        "Validation accuracy": score_text(*result.summary("val")),
        "Parameters": result.parameters,
        "Hardware": str(result.hardware or ""),
        "OGB version": result.versions.get("ogb", ""),
        "Command": command_of(result),
        **dict.fromkeys(["Contact", "Code", "Paper", "Tuned hyperparameters"], ""),
    }
