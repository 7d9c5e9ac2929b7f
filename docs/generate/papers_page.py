"""python -m tests.papers_page writes docs/papers.md. Its scores and verdicts come from the shipped results."""

import math
from pathlib import Path
from typing import NamedTuple

import zoo
from zoo.report.boards import SHIPPED, published_scores
from zoo.report.commands import command_of
from zoo.report.means import pooled
from zoo.runs.result import Result
from zoo.utils.console import counted

PAGE = Path(__file__).parents[1] / "docs" / "papers.md"
INTRODUCTION = """# What the zoo reproduces

This page lists the experiments of both papers, with what the zoo finds for each. Our scores are the mean and the sample
deviation of recorded runs on a CPU. `python -m tests.papers_page` writes the page from those records.

- **A score is reproduced** if our mean is within the published deviation, or better.
- **A claim that one model beats another is reproduced** if its mean is ahead by more than twice the standard error of
  the difference.
- **At a small size** means fewer or smaller graphs than the paper's, a narrower network and a shorter schedule. Then
  the claim can be checked, but not the figure.

A row's command gives the first of its scores. `zoo leaderboard --all` has the commands of the others.
"""
HEADER = "| Experiment and claim | Published | Ours | Verdict | Command |\n|---|---|---|---|---|"
NEEDS_GPU = "Not run: it is sized for a GPU."
ONE_SEED = (
    ", with one seed of the paper's ten, and [another window, eigenspaces and encoding]"
    "(models.md#where-this-differs-from-the-authors-code) than its code"
)
NO_FILES = "Not run: the zoo has not met its full data."


class Row(NamedTuple):
    claim: str
    published: str
    ours: str
    verdict: str
    command: str

    def __str__(self):
        return f"| {self.claim} | {self.published} | {self.ours} | {self.verdict} | `{self.command}` |"


def result(pattern):
    """Read one shipped result, or join those of several draws of a generated graph."""
    (found,) = pooled(map(Result.read, sorted(SHIPPED.glob(f"{pattern}.json"))), keeps_each=False)
    return found


def score(found):
    spread = "" if found.test_std is None else f" ± {found.test_std:.3f}"
    return f"{found.test_mean:.3f}{spread}"


def listed(results):
    runs = {len(found.finished) for found in results.values()}
    scores = "; ".join(f"{name} {score(found)}".strip() for name, found in results.items())
    return f"{scores} ({' and '.join(counted(count, 'run') for count in sorted(runs))})"


def published(dataset, model, recipe):
    (entry,) = (s for s in published_scores() if (s.dataset, s.model, s.recipe) == (dataset, model, recipe))
    return entry, f"{entry.mean:.3f}" + ("" if entry.std is None else f" ± {entry.std:.3f}")


def benchmark(claim, model, dataset, recipe, unless="", ours=None, how=""):
    """A published score. `unless` says why it was not run, and `ours` names another recipe that was."""
    entry, text = published(dataset, model, recipe)
    if not list(SHIPPED.glob(name := f"{model}.{dataset}.{ours or recipe}.json")):
        assert unless, name
        return Row(claim, text, "", unless, f"zoo run --model {model} --dataset {dataset} --recipe {recipe}")
    found = result(name.removesuffix(".json"))
    verdict = "Reproduced" if found.test_mean >= entry.mean - entry.std else "Not reproduced"
    return Row(claim, text, listed({"": found}), f"{verdict}{how}.", command_of(found))


def is_ahead(one, other):
    error = math.sqrt(sum(found.test_std**2 / len(found.finished) for found in (one, other)))
    return one.test_mean - other.test_mean > 2 * error


def order(claim, files, ahead, text="", how=" at a small size"):
    """A claim that in each pair of `ahead`, the first is better than the second."""
    results = {name: result(file) for name, file in files.items()}
    holds = all(is_ahead(results[first], results[second]) for first, second in ahead)
    verdict = "Reproduced" if holds else "Not reproduced"
    return Row(claim, text, listed(results), f"{verdict}{how}.", command_of(next(iter(results.values()))))


def reaches(claim, files, least, text="", how=" at a small size"):
    """A claim that a task is solved, which here means a mean of `least` or more."""
    results = {name: result(file) for name, file in files.items()}
    verdict = "Reproduced" if all(found.test_mean >= least for found in results.values()) else "Not reproduced"
    return Row(claim, text, listed(results), f"{verdict}{how}.", command_of(next(iter(results.values()))))


def measured(claim, files, verdict, text=""):
    """A series that has no published figure to be held to."""
    results = {name: result(file) for name, file in files.items()}
    return Row(claim, text, listed(results), verdict, command_of(next(iter(results.values()))))


def not_run(claim, reason, flags, text=""):
    return Row(claim, text, "", reason, f"zoo run {flags}")


def s2gnn_rows():
    cluster, tree, dag = "s2gcn.lr-cluster.seeds-k", "distance-tree.seeds", "distance-dag.seeds"
    return [
        benchmark("Peptides-func, AP", "s2gcn", "peptides-func", "paper", how=ONE_SEED),
        benchmark(
            "Peptides-func, AP, with the authors' window and eigenspaces",
            "s2gcn",
            "peptides-func",
            "paper",
            ours="fast",
            how=", with one seed in a fifth of the time. `paper-periodic` has the full schedule, and no run yet",
        ),
        benchmark("Peptides-struct, MAE", "s2gcn", "peptides-struct", "paper", NO_FILES),
        order(
            "LR-CLUSTER: more than one eigenvector helps a lot",
            {**{f"k = {k}:": f"{cluster}{k}" for k in (10, 4, 2, 1)}, "GCN": "gcn.lr-cluster.seeds"},
            [("k = 10:", "k = 4:"), ("k = 4:", "k = 2:"), ("k = 2:", "k = 1:")],
        ),
        order(
            "LR-CLUSTER: the encoding helps with few eigenvectors",
            {
                **{f"with it, k = {k}:": f"{cluster}{k}-pe" for k in (1, 2, 4, 10)},
                "without, k = 2:": f"{cluster}2",
            },
            [("with it, k = 2:", "without, k = 2:")],
        ),
        order(
            "CLUSTER: making one of four layers spectral helps",
            {"S²GCN": "s2gcn.cluster.seeds", "GCN": "gcn.cluster.seeds"},
            [("S²GCN", "GCN")],
            f"{published('cluster', 's2gcn', 'small')[1]} against {published('cluster', 'gcn', 'small')[1]}",
        ),
        measured(
            "CLUSTER: the small S²GCN, on 10,000 graphs",
            {"": "s2gcn.cluster.fast"},
            "Measured on generated graphs, with [another training](performance.md#time-to-a-score).",
            published("cluster", "s2gcn", "small")[1],
        ),
        not_run(
            "CLUSTER: the large and the tuned models", NEEDS_GPU, "--model s2gatedgcn --dataset cluster --recipe tuned"
        ),
        reaches(
            "Distances on trees, R²: they are solved with or without direction in the filter",
            {"directed": f"s2dirgcn.{tree}", "undirected": f"s2dirgcn.{tree}-undirected"},
            0.99,
        ),
        order(
            "Distances on DAGs, R²: the directed filter wins",
            {"directed": f"s2dirgcn.{dag}", "undirected": f"s2dirgcn.{dag}-undirected"},
            [("directed", "undirected")],
        ),
        order(
            "Distances, R²: message passing alone falls short",
            {
                "DirGCN on trees": f"dirgcn.{tree}",
                "on DAGs": f"dirgcn.{dag}",
                "S²DirGCN on trees": f"s2dirgcn.{tree}",
                "and on DAGs": f"s2dirgcn.{dag}",
            },
            [("S²DirGCN on trees", "DirGCN on trees"), ("and on DAGs", "on DAGs")],
        ),
        order(
            "Over-squashing: one spectral layer beats deep message passing",
            {"spectral": "s2gcn.over-squashing.seeds", "GatedGCN": "gatedgcn.over-squashing.seeds"},
            [("spectral", "GatedGCN")],
            how=", with a narrower GatedGCN",
        ),
        reaches("Associative recall is solved", {"20 to 59 tokens:": "s2dirgcn.associative-recall.short"}, 0.95),
        reaches(
            "Recall on 1,000 to 1,199 tokens, which is longer than in training",
            {"": "s2dirgcn.associative-recall.fast"},
            0.95,
            how=", as [the short training](performance.md#time-to-a-score) fails for one of its seeds",
        ),
        measured(
            "Recall on 30,000 tokens",
            {"": "s2dirgcn.associative-recall.fast-30k"},
            "Matched by [another model](fine-tuning.md#recall-on-30000-tokens), of one block and one eigenpair.",
            "level with Hyena",
        ),
        not_run("arXiv-year: S²DirGCN beats DirGCN", NO_FILES, "--model s2dirgcn --dataset arxiv-year"),
        benchmark("OGB-Products, accuracy", "s2gat", "ogbn-products", "paper", NO_FILES),
        not_run("TPUGraphs: the spectral layers help", NO_FILES, "--model s2dirgcn --dataset tpugraphs-layout"),
    ]


def flode_rows():
    model, hours = "flode-schrodinger", "Not run: its ten splits take up to two hours of one core."
    chameleon, dsbm = f"{model}.chameleon", f"{model}.dsbm"
    otherwise = ", by a narrow model without a decomposition, on three splits"
    no_figures = "Measured, with no verdict: the zoo has no verified figure of the paper."
    exponent = zoo.load_pretrained(chameleon).body.ode.exponent.item()
    return [
        *(
            benchmark(f"{name.capitalize()}, {recipe}, accuracy", model, name, recipe, hours)
            for name in ("chameleon", "squirrel", "film")
            for recipe in ("directed", "undirected")
        ),
        benchmark("Cora, accuracy", model, "cora", "paper"),
        benchmark("Citeseer, accuracy", model, "citeseer", "paper"),
        benchmark("Pubmed, accuracy", model, "pubmed", "paper", NO_FILES),
        benchmark("Minesweeper, ROC AUC", model, "minesweeper", "paper", ours="polynomial", how=otherwise),
        benchmark("Tolokers, ROC AUC", model, "tolokers", "paper", ours="polynomial", how=otherwise),
        benchmark("Roman-empire, accuracy", model, "roman-empire", "paper", NO_FILES),
        benchmark("Questions, ROC AUC", model, "questions", "paper", NO_FILES),
        order(
            "Chameleon, an ablation: learning the exponent helps",
            {"fixed at 1:": f"{chameleon}.fixed-exponent", "learned": f"{chameleon}.directed"},
            [("learned", "fixed at 1:")],
            how="",
        ),
        order(
            "Chameleon, an ablation: the ODE's residual step helps",
            {"without": f"{chameleon}.no-ode", "with": f"{chameleon}.directed"},
            [("with", "without")],
            how="",
        ),
        Row(
            "Chameleon: the learned exponent is small",
            "",
            f"{exponent:.2f}, from a start at 1 (the shipped checkpoint)",
            "Reproduced." if exponent < 0.5 else "Not reproduced.",
            f"zoo plot energy {chameleon}",
        ),
        measured(
            "DSBM, accuracy, against the density α*",
            {
                "0.1:": f"{dsbm}.density-0.1*",
                "0.08:": f"{dsbm}.density-0.08*",
                "0.05:": f"{dsbm}.density-0.05-split0-*",
            },
            no_figures,
        ),
        measured(
            "DSBM, accuracy, against the backflow β*",
            {f"{flow}:": f"{dsbm}.flow-{flow}-*" for flow in (0.05, 0.1, 0.2, 0.3, 0.4)},
            no_figures,
        ),
    ]


def recall_section():
    suite = result("suite.long-range.associative-recall.s2dirgcn")
    narrow, hot, short = (result(f"s2dirgcn.associative-recall.{name}") for name in ("narrow", "high-rate", "short"))
    return f"""### Recall

In the suite `long-range`, S²DirGCN scores only {suite.test_mean:.3f} on recall. It first learns to name a common value.
It leaves that plateau only with enough width, enough sequences, and a rate that suits its width. The recipe `fast`
starts with three keys and three values, which takes most seeds off it in two minutes.

| Width | Sequences | Rate | Accuracy |
|--:|--:|--:|---|
| {suite.settings["found"]["model.hidden"]} | 3,000 | {suite.settings["found"]["train.lr"]} | {listed({"": suite})} |
| 24 | 25,000 | 0.01 | {listed({"": narrow})} |
| 96 | 25,000 | 0.01 | {" and ".join(f"{run.test:.3f}" for run in hot.runs)} (one seed each) |
| 96 | 25,000 | 0.003 | {listed({"": short})} |
"""


def page():
    sections = {
        "S²GNN": ("Geisler, Kosmala, Herbst and Günnemann, *Spatio-Spectral Graph Neural Networks*", s2gnn_rows()),
        "FLODE": (
            "Maskey, Paolino, Bacho and Kutyniok, *A Fractional Graph Laplacian Approach to Oversmoothing*",
            flode_rows(),
        ),
    }
    texts = [
        "\n".join([f"## {name}\n", f"{source}.\n", HEADER, *map(str, rows), ""])
        for name, (source, rows) in sections.items()
    ]
    return "\n".join([INTRODUCTION, texts[0], recall_section(), texts[1]])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
