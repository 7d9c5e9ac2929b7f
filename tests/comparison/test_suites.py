"""Suites: one protocol over many datasets."""

import json
import re
import shlex
import shutil
import tomllib
from itertools import combinations
from pathlib import Path

import pytest
from scipy import stats

import zoo
from tests.test_docs import EXAMPLES, PAGES, ROOT
from zoo.automl.search import suites as suite_files
from zoo.automl.search.network_space import NetworkSpace, Tuning
from zoo.automl.search.spaces import Trial
from zoo.datasets.catalog import data_options, load_dataset
from zoo.datasets.custom.problem import CustomProblem
from zoo.models.registry import list_models
from zoo.report.boards import shipped_results
from zoo.report.commands import command_of
from zoo.report.suites import suite_tables
from zoo.runs.result import Run, results_under

SUITES = tomllib.loads(suite_files.SUITES.read_text(encoding="utf-8"))
TINY = """
[tiny]
parameters = 1500
trials = 1
seeds = [0, 1, 2]
models = ["mlp", "gcn+virtual-node"]
[[tiny.datasets]]
name = "dsbm"
data = { cluster_nodes = 30 }
more_models = ["dir-gnn"]
start.all.train = { lr = 0.05 }
[[tiny.datasets]]
name = "distance-tree"
data = { train_graphs = 8, val_graphs = 4, test_graphs = 4, nodes = [5, 9] }
"""


def test_a_suite_with_a_users_model(command, monkeypatch, forget_plugins):
    monkeypatch.setattr(suite_files, "SUITES", Path("suites.toml"))
    suite_files.SUITES.write_text(TINY)
    shutil.copy(EXAMPLES / "edge_plugin.py", ".")
    flags = ["--suite=tiny", "--plugin=edge_plugin.py", "--splits=0", "--parameters=4000", "--set=train.epochs=4"]
    table = json.loads(command("compare", *flags, "--out=s", "--json"))
    rows, records = {row["model"]: row for row in table["rows"]}, [r for r in results_under([Path("s")]) if r.suite]
    assert set(rows) == {"constant", "mlp", "gcn+virtual-node", "dir-gnn", "edge-net"}
    assert all(len(r.runs) == 3 and (r.parameters or 4000) == pytest.approx(4000, rel=0.1) for r in records)
    assert rows["dir-gnn"]["mean_rank"] is None

    tests = {r.model: [run.test for run in r.runs] for r in records if r.dataset == "distance-tree"}
    order = sorted(tests, key=lambda model: -sum(tests[model]))
    for rank, model in enumerate(order[1:], 2):
        cell = rows[model]["scores"]["distance-tree"]
        interval = stats.ttest_rel(tests[order[0]], tests[model]).confidence_interval(1 - 0.05 / (len(tests) - 1))
        assert cell["rank"] == rank
        assert (cell["behind"] - cell["margin"], cell["behind"] + cell["margin"]) == pytest.approx(interval)
    assert command("leaderboard", "s").count("Suite tiny; parameters=4000") == 1
    assert Path("s/table.tex").read_text(encoding="utf-8") in command("leaderboard", "s", "--format=latex")
    forget_plugins()
    assert json.loads(command(*shlex.split(command_of(records[0]))[1:], "--out=s", "--json")) == table
    assert "trial 1" not in command.notes


@pytest.mark.parametrize(
    ("name", "member"),
    [(name, m) for name in SUITES for m in SUITES[name]["datasets"]],
    ids=lambda v: v if isinstance(v, str) else v["name"],
)
def test_every_model_of_a_suite_has_valid_settings(name, member):
    options = data_options(member["name"]).parse(member.get("data", {}))
    stand_in = CustomProblem(load_dataset("dsbm", cluster_nodes=30), member["name"], options)
    tuning = Tuning(member.get("start", {}), (SUITES[name] | member).get("tried", ()))
    networks = [
        m for m in (*SUITES[name]["models"], *member.get("more_models", ())) if m.split("+")[0] in list_models()
    ]
    for model in networks:
        space = NetworkSpace(model, stand_in, {}, None, tuning)
        trials = [space.plan(space.propose([Trial()] * earlier)).settings for earlier in range(SUITES[name]["trials"])]
        assert all(first != second for first, second in combinations(trials, 2))


@pytest.mark.parametrize("name", SUITES)
def test_a_shipped_suite_favours_no_model(name):
    for member in SUITES[name]["datasets"]:
        assert set(member.get("start", {})) <= {"all"}
    assert not re.search(r"'(pe|rwse_dim)'", str(SUITES[name]))


def test_the_shipped_results_keep_their_suites_protocol():
    records = [record for record in shipped_results() if record.suite]
    assert {record.suite for record in records} == {"long-range-v3", "heterophily-v2"}
    for record in records:
        suite = SUITES[record.suite.rpartition("-v")[0]]
        (member,) = (suite | m for m in suite["datasets"] if m["name"] == record.dataset)
        runs = [(split, seed) for split in member.get("splits", [0]) for seed in member.get("seeds", [0])]
        assert [(run.split, run.seed) for run in record.finished] == runs
        assert record.recipe == f"{member['trials']} trials"
        assert record.parameters is None or record.parameters == pytest.approx(member["parameters"], rel=0.1)
        options = data_options(record.dataset)
        assert options.parse(record.settings["data"]) == options.parse(member.get("data", {}))


def table_of(**scores):
    """The suite's table for models with these test scores. None is a run that has failed."""
    like = next(record for record in shipped_results() if record.suite and record.dataset == "lr-cluster")

    def result(model, tests):
        runs = [
            Run(split=0, seed=seed, status="failed" if test is None else "finished", val=test, test=test)
            for seed, test in enumerate(tests)
        ]
        return like.model_copy(update={"model": model, "runs": tuple(runs)})

    (table,) = suite_tables(result(model, tests) for model, tests in scores.items())
    return {row.model: row.scores["lr-cluster"] for row in table.rows}


def test_no_row_gets_a_star_for_want_of_seeds():
    cells = table_of(best=[0.9, 0.7], constant=[0.2, 0.2], noisy=[0.3, 0.8])
    assert [model for model, cell in cells.items() if cell.near_best] == ["best"]
    assert table_of(best=[0.9, 0.8, 0.7], constant=[0.2] * 3, close=[0.89, 0.81, 0.69])["close"].near_best


def test_a_failed_model_keeps_its_row():
    cells = table_of(broken=[None, None], half=[0.99, None], gcn=[0.5, 0.6])
    assert [(model, str(cell)[:6]) for model, cell in cells.items()] == [
        ("gcn", "0.550 "),
        ("broken", "failed"),
        ("half", "failed"),
    ]


def test_tied_models_share_a_rank():
    (table,) = suite_tables(r for r in shipped_results() if r.dataset == "over-squashing")
    cells = [row.scores["over-squashing"] for row in table.rows]
    assert [cell.rank for cell in cells] == stats.rankdata([-cell.mean for cell in cells]).tolist()
    assert len({cell.rank for cell in cells}) < len(cells)


def test_a_users_suite_has_files_variants_and_a_table_for_a_paper(command):
    shutil.copytree(EXAMPLES, "mine")
    text = Path("mine/suite.toml").read_text()
    assert text in PAGES[ROOT / "docs/comparing.md"]
    flags = ["compare", "--suite=mine/suite.toml", "--seeds=0,1", "--set=train.epochs=2", "--out=s"]
    table = json.loads(command(*flags, "--json"))
    assert list(table["metrics"]) == ["teams", "small clusters"]
    assert {row["model"] for row in table["rows"] if row["mean_rank"]} == {
        "constant",
        "gcn",
        "s2gcn",
        "one-eigenvector",
    }
    assert [zoo.load(f"s/teams/{row}").settings.model.k > 1 for row in ("s2gcn", "one-eigenvector")] == [True, False]
    assert "one-eigenvector &" in Path("s/table.tex").read_text(encoding="utf-8")
    Path("mine/suite.toml").write_text(text.replace("k = 1", "k = 2"))
    command(*flags)
    assert "one-eigenvector has changed" in command.notes and not re.search(r"(?m)^(s2)?gcn.*trial", command.notes)
    assert zoo.load("s/teams/one-eigenvector").settings.model.k == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("k = 1", "kk = 1", "Unknown setting of s2gcn 'model.kk'"),
        ("trials = 1", "trails = 1", "wrong at trails"),
        ('"edges.csv"', '"links.csv"', "There is no file links.csv"),
        ('"small clusters"', '"../outside"', "cannot name a folder"),
        ('"small clusters"', '"teams"', "Two datasets are named teams"),
        ("variants.one-eigenvector", "variants.gcn", "has the name of a model"),
        ("train_graphs", "graphs", "Unknown setting 'data.graphs'"),
        ('"gcn", ', '"gnc", ', "Unknown model 'gnc'"),
        ("trials = 1", "trials =", "Cannot read the suite"),
    ],
)
def test_a_wrong_suite_is_refused_before_anything_trains(command, old, new, message):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    Path("suite.toml").write_text(Path("suite.toml").read_text().replace(old, new))
    assert message in command("compare", "--suite=suite.toml", code=2)
    assert not Path("runs").exists()
