"""The results of runs, evaluations and comparisons in words and cells. This imports no PyTorch."""

import statistics
from collections.abc import Iterator, Mapping
from typing import Any

from zoo.datasets.tasks.metrics import OF_VALUES
from zoo.registry import CONSTANT
from zoo.runs.result import Comparison, ComparisonRow, Result, mean_and_deviation
from zoo.system.console import aligned, counted, format_score, listed, printable

HEADER = ("Model", "Validation", "Test", "Against the chosen", "Trials", "Parameters", "Seconds", "Note")
VERDICTS = {True: "within noise", False: "worse", None: ""}
MOST_NAMED = 3


def run_text(result: Result) -> str:
    """Sum up the result of a run or a sweep."""
    runs = counted(len(result.finished), "run")
    if failed := len(result.runs) - len(result.finished):
        runs += f", {failed} failed"
    lines = [f"{result.model} on {result.dataset}: {_headline(result)} ({runs})"]
    if targets := _target_scores(result):
        lines.append(f"The mean of: {listed(targets)}")
    lines += filter(None, [_precision_and_recall(result), _link_scores(result)])
    if result.protocol_changes:
        lines.append(f"Not the official protocol: {'; '.join(result.protocol_changes)}.")
    return "\n".join(map(printable, lines))


def _named_scores(scores: Mapping[str, float | None]) -> Iterator[str]:
    """Write each score after its name, and with its margin of error if it has one."""
    for name, score in scores.items():
        if score is not None and name != "ranked" and not name.endswith("-margin"):
            margin = scores.get(f"{name}-margin")
            yield f"{name} {format_score(score)}" + ("" if margin is None else f" ± {format_score(margin)}")


def evaluation_text(report: Mapping[str, Any]) -> str:
    lines = [f"{report['model']} on {report['dataset']}, split {report['split']}"]
    for part, scores in report["scores"].items():
        found = ", ".join(_named_scores(scores))
        constant = (report["constant"] or {}).get(part)
        beside = "" if constant is None else f"; a constant answer has {format_score(constant)}"
        lines.append(f"{part}: {found or 'no score'}{beside}")
    return "\n".join(map(printable, lines))


def comparison_text(comparison: Comparison) -> str:
    warnings = [f"Warning: {printable(text)}" for text in comparison.warnings]
    sentences = map(printable, [*verdict(comparison), *remarks(comparison)])
    return "\n".join([aligned([HEADER, *comparison_cells(comparison)]), "", *sentences, *warnings])


def subject(comparison: Comparison) -> str:
    """Name what is predicted: the user's label, or else the dataset."""
    return listed(list(comparison.labels)) or comparison.dataset


def verdict(comparison: Comparison) -> list[str]:
    """Say in two sentences how good the chosen model is, and what that is worth."""
    rows = {row.model: row for row in comparison.rows}
    chosen, plain = rows[comparison.chosen], rows[comparison.without_edges or CONSTANT]
    part = "validation" if chosen.test_mean is None else "test"

    def score(row: ComparisonRow) -> str:
        mean = row.val_mean if part == "validation" else row.test_mean
        return "no score" if mean is None else format_score(mean)

    first = f"The chosen model, {chosen.model}, has a {part} {comparison.metric} of {score(chosen)}"
    if chosen.model == CONSTANT:
        return [f"{first}.", "No model that reads the data validates better."]
    first += f", where a constant answer has {score(rows[CONSTANT])}."
    classical = rows.get("common-neighbors", chosen)
    if classical is not chosen and classical.within_noise is not None:
        size = "within" if classical.within_noise else "beyond"
        return [first, f"The best classical score has {score(classical)}, and in validation trails {size} the noise."]
    if comparison.without_edges is None:
        size = "within" if plain.within_noise else "beyond"
        return [first, f"In validation, its lead over that answer is {size} the noise."]
    if plain is chosen:
        return [first, "It reads no edge, and no model that does validates better."]
    helps = not plain.within_noise if comparison.edges_help is None else comparison.edges_help
    worth = "help beyond the noise" if helps else "add nothing beyond the noise"
    return [first, f"The edges {worth}: the best row without them, {plain.model}, has {score(plain)}."]


def comparison_cells(comparison: Comparison) -> Iterator[list[str]]:
    for row in comparison.rows:
        yield [
            row.model,
            _with_margin(row.val_mean, row.val_interval),
            _with_margin(row.test_mean, row.test_interval),
            "chosen" if row.model == comparison.chosen else VERDICTS[row.within_noise],
            str(row.trials),
            "" if row.parameters is None else f"{row.parameters:,}",
            f"{row.seconds:,.0f}",
            row.note if row.status == "finished" else f"{row.status}: {row.note}",
        ]


def remarks(comparison: Comparison) -> Iterator[str]:
    """Yield the sentences below a comparison's table."""
    how = f"{comparison.folds}-fold cross-validation" if comparison.folds else "the validation part"
    yield f"Scores are {comparison.metric}, with their 95% margin of error in brackets."
    yield f"Only {how} chooses, and tells what is within noise."
    if comparison.refitted and not comparison.folds:
        yield "The models were then fitted to the validation part too."
    if columns := [name for name, loss in comparison.importance.items() if loss and loss > 0][:MOST_NAMED]:
        yield f"The validation score falls most when these are shuffled: {', '.join(columns)}."
    yield from filter(None, [_precision_and_recall(comparison), _link_scores(comparison)])
    if coverage := comparison.coverage:
        if comparison.metric in OF_VALUES:
            size = f"intervals are {coverage['size']:.3g} wide"
        else:
            size = f"sets hold {coverage['size']:.2f} answers"
        rarest = f", and {coverage['rarest']:.1%} of the rarest answer's" if "rarest" in coverage else ""
        yield (
            f"The chosen model's {coverage['asked']:.0%} {size} on average, and cover {coverage['covered']:.1%} of "
            f"the test labels{rarest}."
        )


def _headline(result: Result) -> str:
    if result.test_mean is None:
        val = result.summary("val")[0]
        return "no score" if val is None else f"validation {result.metric} {format_score(val)}, no test score"
    text = f"test {result.metric} {format_score(result.test_mean)}"
    if result.test_std is not None:
        text += f" ± {format_score(result.test_std)}"
    if result.constant_mean is not None:
        text += f", against {format_score(result.constant_mean)} for a constant answer"
    return text


def _precision_and_recall(result: Result) -> str:
    """Say how well the predicted class does on the test part, where its threshold was fitted."""
    tested = [run.scores.get("test", {}) for run in result.finished]
    means = {name: mean_and_deviation(scores.get(name) for scores in tested)[0] for name in ("precision", "recall")}
    found = [f"a {name} of {format_score(mean)}" for name, mean in means.items() if mean is not None]
    return f"At a threshold fitted on held-out rows, the test part has {' and '.join(found)}." if found else ""


def _link_scores(result: Result) -> str:
    tested = [run.scores["test"] for run in result.finished if "hits@10" in run.scores.get("test", {})]
    means = {name: mean_and_deviation(scores[name] for scores in tested)[0] for name in next(iter(tested), ())}
    if means.get("roc-auc") is None or not means.get("ranked"):
        return ""
    of_ranks = {name: mean for name, mean in means.items() if not name.startswith(("loss", "roc-auc"))}
    ranks = ", ".join(_named_scores(of_ranks))
    (area,) = _named_scores({name: mean for name, mean in means.items() if name.startswith("roc-auc")})
    return (
        f"Among all candidates of their sources, {means['ranked']:,.0f} test links have {ranks} (at 95%). "
        f"Against a random candidate, the test links have {area}."
    )


def _target_scores(result: Result) -> list[str]:
    """Give each of several targets its own mean test score."""
    by_target: dict[str, list[float]] = {}
    for run in result.finished:
        for name, score in run.scores.get("test", {}).items():
            metric, _, target = name.partition("/")
            if metric == result.metric and target and score is not None:
                by_target.setdefault(target, []).append(score)
    return [f"{target} {format_score(statistics.fmean(scores))}" for target, scores in by_target.items()]


def _with_margin(mean: float | None, interval: tuple[float, float] | None) -> str:
    if mean is None:
        return ""
    if interval is None:
        return format_score(mean)
    return f"{format_score(mean)} ({format_score(max(mean - interval[0], interval[1] - mean))})"
