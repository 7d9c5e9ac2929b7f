import csv
import io
import json
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

import zoo
from zoo.recipes.settings import make_plan
from zoo.report.boards import published_scores, shipped_results
from zoo.report.commands import command_of
from zoo.runs.predictors.sources import FOLDER


def write(folder, scores, model="gcn", dataset="questions", settings=None, recipe=None, splits=1, **fields):
    """A result with a seed per score. None is a failed run."""
    plan = make_plan(model, dataset, recipe, settings)
    runs = [
        {"split": split, "seed": seed, "status": "finished" if score else "failed", "val": score, "test": score}
        for split in range(splits)
        for seed, score in enumerate(scores)
    ]
    record = {
        **next(record for record in shipped_results() if not record.command).model_dump(),
        "format": 1,
        "model": model,
        "dataset": dataset,
        "recipe": plan.recipe,
        "modified": plan.modified,
        "metric": "roc-auc",
        "official_splits": 1,
        "departures": [],
        "settings": plan.settings.groups(),
        "runs": [run | {"seconds": 2.0, "ranks": 1} for run in runs],
    }
    Path("runs", folder).mkdir(parents=True)
    Path("runs", folder, "result.json").write_text(json.dumps(record | fields))


def own_boards(command):
    boards = json.loads(command("leaderboard", "runs", "--format=json"))["boards"]
    return {board["protocol"]: own for board in boards if (own := [row for row in board["rows"] if row["yours"]])}


@pytest.mark.parametrize(("metric", "order"), [("roc-auc", ["sage", "gcn"]), ("mae", ["gcn", "sage"])])
def test_ranks_follow_the_metrics_direction_and_skip_failures(command, metric, order):
    write("a", [0.5, 0.7], metric=metric)
    write("b", [0.8], "sage", metric=metric)
    write("c", [0.99, None], "gat", metric=metric)
    rows = own_boards(command)[""]
    assert [(row["model"], row["rank"]) for row in rows] == [*zip(order, (1, 2), strict=True), ("gat", None)]
    assert {row["model"]: row["std"] for row in rows}["gcn"] == pytest.approx(0.02**0.5)
    assert "1, 1 failed" in command("leaderboard", "runs", "--dataset=questions")


def test_protocols_are_never_ranked_together(command):
    write("official", [0.5], dataset="pubmed", splits=10, official_splits=10)
    write("one split", [0.6], dataset="pubmed", official_splits=10)
    write("component", [0.7], dataset="pubmed", settings={"data.largest_component": True})
    write("other files", [0.8], dataset="pubmed", departures=["files differ"])
    write("own graphs", [0.9], dataset="pubmed", data_digest="0123456789")
    assert [[row["rank"] for row in rows] for rows in own_boards(command).values()] == [[1]] * 5


def test_moleculeace_is_a_mean_over_the_same_sets(command):
    for model, target, score in [("gcn", "204_Ki", 0.5), ("gcn", "214_Ki", 0.7), ("gat", "204_Ki", 0.1)]:
        write(model + target, [score], model, "moleculeace", {"data.target": target})
    boards = {title: [row["mean"] for row in rows] for title, rows in own_boards(command).items()}
    assert boards == {"": [0.1], "mean of 2 sets (CHEMBL204_Ki, CHEMBL214_Ki)": [pytest.approx(0.6)]}


def test_dsbm_is_a_mean_over_its_graphs(command):
    for seed, score, rate in [(0, 0.5, 0.1), (3, 0.7, 0.1), (4, 0.9, 0.2)]:
        write(str(seed), [score], dataset="dsbm", settings={"data.seed": seed, "train.lr": rate})
    boards = own_boards(command)
    assert {title: rows[0]["mean"] for title, rows in boards.items()} == {"2 graphs (seeds 0, 3)": 0.6, "seed=4": 0.9}
    assert boards["2 graphs (seeds 0, 3)"][0]["command"].count("data.seed=") == 1


def test_no_shipped_heading_lists_settings(command):
    for flags in [], *([f"--dataset={name}"] for name in ("lr-cluster", "associative-recall", "lrim", "dsbm")):
        boards = json.loads(command("leaderboard", "--format=json", *flags))["boards"]
        assert not [board["heading"] for board in boards if "=" in board["heading"]]


def test_a_published_score_stands_beside_its_unchanged_recipe_only(command):
    write("paper", [0.5], "flode-schrodinger")
    write("changed", [0.6], "flode-schrodinger", settings={"train.epochs": 2})
    assert [(row["mean"], row["published_mean"]) for row in own_boards(command)[""]] == [(0.6, None), (0.5, 0.7839)]


def test_every_published_score_names_a_real_dataset_and_recipe():
    for score in published_scores():
        assert score.dataset in zoo.list_datasets()
        assert not score.model or make_plan(score.model, score.dataset, score.recipe).recipe == score.recipe


def test_a_rows_command_gives_its_settings(command):
    settings = {"model.spatial": "dgl.nn.GATConv", "model.spatial_options": {"num_heads": 2}, "train.clip": "none"}
    settings |= {"data.cluster_nodes": 12, "data.train_per_cluster": 2, "model.spectral_after": [1, 3]}
    result = zoo.train("s2gcn", "dsbm", settings=settings, epochs=1, splits=[3], seeds=[4], device="cpu")
    ((row,),) = own_boards(command).values()
    again = json.loads(command(*shlex.split(row["command"])[1:], "--json", "--out=again", "--device=cpu"))
    assert (again["settings"], again["test_mean"]) == (result["settings"], row["mean"])
    assert [(run["split"], run["seed"]) for run in again["runs"]] == [(3, 4)]


@pytest.mark.parametrize(
    "record",
    [record for record in shipped_results() if not record.command],
    ids=lambda record: f"{record.model}.{record.dataset}",
)
def test_a_shipped_results_command_gives_its_settings(command, record):
    if (start := record.settings["train"].get("init_from") or "").startswith("runs/grown"):
        Path(start).mkdir(parents=True)
        shutil.copy(FOLDER / "s2dirgcn.associative-recall.30k.safetensors", Path(start, "model.safetensors"))
    printed = tomllib.loads(command(*shlex.split(command_of(record))[1:], "--print-config"))
    for group, values in record.settings.items():
        assert {key: "none" if value is None else value for key, value in values.items()}.items() <= printed[
            group
        ].items()


@pytest.mark.parametrize("form", ["table", "markdown", "csv", "json", "html"])
def test_the_duplicate_nodes_are_flagged(command, form):
    assert "Duplicate nodes" in command("leaderboard", "--dataset=chameleon", f"--format={form}")
    assert "Duplicate nodes" not in command("leaderboard", "--dataset=chameleon-filtered", f"--format={form}")


def test_names_stay_text(command):
    name = "=1+1 <b>|`x`\x1b[2J$(ls)"
    write("odd", [0.5])
    path = Path("runs/odd/result.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model": name}))
    printed = {form: command("leaderboard", path, f"--format={form}") for form in ("table", "markdown", "csv", "html")}
    (row,) = (row for row in csv.DictReader(io.StringIO(printed["csv"])) if row["yours"] == "True")
    assert (row["model"], shlex.split(row["command"])[3]) == (f"'{name}", name)
    assert "\x1b" not in printed["table"]
    assert r"\<b\>\|\`x\`" in printed["markdown"]
    assert "<b>" not in printed["html"] and "&lt;b&gt;" in printed["html"]


def test_an_ogb_submission_needs_ten_seeds_on_the_official_data(command):
    write("ten", [0.5, 0.6] * 5, dataset="ogbn-arxiv")
    write("nine", [0.5] * 9, dataset="ogbn-arxiv")
    write("other", [0.5] * 10, dataset="ogbn-arxiv", departures=["files differ"])
    (fields,) = json.loads(command("leaderboard", "runs/ten", "--format=ogb"))
    assert fields["Test accuracy"] == "0.5500 ± 0.0527"
    assert "asks for 10 seeds" in command("leaderboard", "runs/nine", "--format=ogb", code=2)
    assert "not on the official protocol" in command("leaderboard", "runs/other", "--format=ogb", code=2)


def test_what_is_no_result_is_named(command):
    write("damaged", [0.5], runs=[])
    write("newer", [0.5], format=99)
    for path, message in [
        ("runs/damaged", "damaged at runs"),
        ("runs/newer", "Upgrade"),
        ("nowhere", "no result.json"),
    ]:
        assert message in command("leaderboard", path, code=2)


def test_the_page_in_the_manual_is_what_the_command_prints(command):
    page = (Path(__file__).parents[2] / "docs/leaderboard.md").read_text(encoding="utf-8")
    assert command("leaderboard", "--format=markdown") == page


def test_the_leaderboard_opens_with_one_table_for_each_benchmark(command):
    main, everything = (command("leaderboard", "--format=markdown", *flags) for flags in ([], ["--all"]))
    datasets = [line[3:].split(":")[0] for line in main.splitlines() if line.startswith("## ") and "Suite" not in line]
    assert len(datasets) == len(set(datasets)) >= 10
    for study in "grown-5 ", "rank-128-neighbor", "200 training graphs":
        assert (study in main, study in everything) == (False, True)
