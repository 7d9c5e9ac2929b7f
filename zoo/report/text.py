"""The results of runs and evaluations in words. This imports no PyTorch."""

import statistics
from collections.abc import Iterator, Mapping
from typing import Any

from zoo.runs.result import Result, mean_and_deviation
from zoo.utils.console import counted, format_score, listed, printable


def run_text(result: Result) -> str:
    """Sum up the result of a run or a sweep."""
    runs = counted(len(result.finished), "run")
    if failed := len(result.runs) - len(result.finished):
        runs += f", {failed} failed"
    lines = [f"{result.model} on {result.dataset}: {_headline(result)} ({runs})"]
    if targets := _target_scores(result):
        lines.append(f"The mean of: {listed(targets)}")
    lines += filter(None, [precision_and_recall(result), link_scores(result)])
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


def precision_and_recall(result: Result) -> str:
    """Say how well the predicted class does on the test part, where its threshold was fitted."""
    tested = [run.scores.get("test", {}) for run in result.finished]
    means = {name: mean_and_deviation(scores.get(name) for scores in tested)[0] for name in ("precision", "recall")}
    found = [f"a {name} of {format_score(mean)}" for name, mean in means.items() if mean is not None]
    return f"At a threshold fitted on held-out rows, the test part has {' and '.join(found)}." if found else ""


def link_scores(result: Result) -> str:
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
