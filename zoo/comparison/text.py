"""A comparison's table in words and cells. This imports no PyTorch."""

from collections.abc import Iterator, Mapping
from typing import Any

from zoo.datasets.tasks.metrics import OF_VALUES
from zoo.system.console import aligned, printable, shown

HEADER = ("Model", "Validation", "Test", "Against the chosen", "Trials", "Parameters", "Seconds", "Note")


def _score(mean: float | None, interval: list[float] | None) -> str:
    return "" if mean is None else shown(mean) + (f" ± {shown((interval[1] - interval[0]) / 2)}" if interval else "")


def cells(table: Mapping[str, Any]) -> Iterator[list[str]]:
    for row in table["rows"]:
        verdict = {True: "within noise", False: "worse", None: ""}[row["within_noise"]]
        yield [
            row["model"],
            _score(row["val_mean"], row["val_interval"]),
            _score(row["test_mean"], row["test_interval"]),
            "chosen" if row["model"] == table["chosen"] else verdict,
            str(row["trials"]),
            "" if row["parameters"] is None else f"{row['parameters']:,}",
            f"{row['seconds']:,.0f}",
            row["note"] if row["status"] == "finished" else f"{row['status']}: {row['note']}",
        ]


def remarks(table: Mapping[str, Any]) -> Iterator[str]:
    how = f"{table['folds']}-fold cross-validation" if table["folds"] else "the validation part"
    yield f"Scores are {table['metric']} with 95% intervals. Only {how} chooses, and tells what is within noise."
    if coverage := table["coverage"]:
        kind = "intervals are {:.3g} wide" if table["metric"] in OF_VALUES else "sets hold {:.2f} answers"
        yield (
            f"The chosen model's {coverage['asked']:.0%} {kind.format(coverage['size'])} on average, and cover "
            f"{coverage['covered']:.1%} of the test labels."
        )


def as_text(table: Mapping[str, Any]) -> str:
    lines = aligned([HEADER, *([printable(cell) for cell in row] for row in cells(table))])
    warnings = (f"Warning: {printable(text)}" for text in table["warnings"])
    return "\n".join([lines, "", *remarks(table), *warnings])
