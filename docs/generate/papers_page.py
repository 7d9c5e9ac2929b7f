"""The page on the papers, from the table of `zoo reproduce` and the records of our runs."""

from collections import Counter
from pathlib import Path

from zoo.report.experiments.table import list_experiments, recorded
from zoo.report.experiments.verdicts import RULES, cost_text, outcome_text, published_text, verdict

IMAGES = Path(__file__).parents[1] / "images"
PAPERS = {
    "S²GNN": "Geisler, Kosmala, Herbst and Günnemann, *Spatio-Spectral Graph Neural Networks*, NeurIPS 2024.",
    "FLODE": "Maskey, Paolino, Bacho and Kutyniok, *A Fractional Graph Laplacian Approach to Oversmoothing*, "
    "NeurIPS 2023.",
}
INTRODUCTION = """# What the zoo reproduces

This page has a row for each experiment of both papers. `zoo reproduce` lists them, and `zoo reproduce NAME` runs one,
prints your result beside ours and the published one, and draws its figure.

```sh
zoo reproduce ringing
```

Our scores are the mean and the sample deviation of recorded runs on a CPU. A time is that of one core for all runs of a
row. Where a row is smaller than the paper's experiment, the claim can be checked and the figure cannot. After a verdict
stand the differences that it rests on, with their standard errors, and positive where they agree with the claim.
"""


def verdict_of(experiment):
    if (outcome := recorded(experiment)) is not None:
        return verdict(experiment, outcome)
    return "Not run for lack of data." if experiment.missing_data else "Not run yet."


def row(experiment):
    outcome, cost = recorded(experiment), cost_text(experiment, recorded(experiment))
    published = published_text(experiment) and f" Published: {published_text(experiment)}."
    ours = [f"{text}." for text in (outcome and outcome_text(experiment, outcome), experiment.departure) if text]
    cells = f"`{experiment.name}`, {cost}", f"{experiment.place}: {experiment.claim}.{published}", " ".join(ours)
    return f"| {' | '.join(cells)} | {verdict_of(experiment)} |"


def section(paper):
    experiments = [experiment for experiment in list_experiments() if experiment.paper == paper]
    counts = Counter(
        verdict_of(experiment).split(" (")[0].split(",")[0].rstrip(".").lower() for experiment in experiments
    )
    summary = ", ".join(f"{count} {word}" for word, count in counts.most_common())
    lines = [f"## {paper}\n", f"{PAPERS[paper]} Of {len(experiments)} rows: {summary}.\n"]
    lines += ["| Name and time | Claim | Ours | Verdict |", "|---|---|---|---|", *map(row, experiments), ""]
    lines.append(f"### The figures of {paper}\n")
    drawn = [experiment for experiment in experiments if (IMAGES / f"{experiment.name}.png").exists()]
    return "\n".join(lines + [f"![{experiment.claim}](images/{experiment.name}.png)\n" for experiment in drawn])


def page():
    return "\n".join([INTRODUCTION, RULES, "", *map(section, PAPERS)])
