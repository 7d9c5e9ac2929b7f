"""The fields that OGB's leaderboard asks of a submission."""

import json
from collections.abc import Sequence

from zoo.core.errors import ZooError
from zoo.leaderboard.boards import protocol_of
from zoo.leaderboard.records import Record
from zoo.leaderboard.tables import score_text

FEWEST_SEEDS = 10


def as_submissions(records: Sequence[Record]) -> str:
    chosen = [record for record in records if record.dataset.startswith("ogbn-")]
    if not chosen:
        raise ZooError("There is no result on ogbn-products or ogbn-arxiv here. Give the folder of such a run.")
    return json.dumps(list(map(_fields, chosen)), indent=2, ensure_ascii=False) + "\n"


def _fields(record: Record) -> dict[str, str | int | None]:
    name, seeds = f"{record.model} on {record.dataset}", len({run.seed for run in record.finished})
    if protocol := protocol_of(record):
        raise ZooError(f"{name} is not on the official protocol ({protocol}), so it cannot be submitted.")
    if len(record.finished) < len(record.runs):
        raise ZooError(f"{name} has failed runs, and OGB counts every seed. Lower train.lr and train it again.")
    if seeds < FEWEST_SEEDS:
        numbers = ",".join(map(str, range(FEWEST_SEEDS)))
        raise ZooError(
            f"OGB asks for {FEWEST_SEEDS} seeds, and {name} has {seeds}. Run it again with --seeds {numbers}."
        )
    return {
        "Dataset": record.dataset,
        "Method": record.model,
        "External data": "No",
        "Test accuracy": score_text(*record.summary("test")),
        "Validation accuracy": score_text(*record.summary("val")),
        "Parameters": record.parameters,
        "Hardware": str(record.hardware or ""),
        "OGB version": record.versions.get("ogb", ""),
        "Command": record.command(),
        **dict.fromkeys(["Contact", "Code", "Paper", "Tuned hyperparameters"], ""),
    }
