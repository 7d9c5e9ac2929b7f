"""The papers' experiments: their table, our records of them, and the verdicts."""

import json
from pathlib import Path

import pytest
from scipy import stats

from zoo.report.boards import shipped_results
from zoo.report.experiments import table
from zoo.report.experiments.table import Experiment, Outcome, list_experiments, recorded
from zoo.report.experiments.verdicts import difference, published_score, verdict


@pytest.mark.parametrize("experiment", list_experiments(), ids=lambda experiment: experiment.name)
def test_an_experiment_runs_what_its_records_ran(experiment):
    outcome, arms = recorded(experiment), experiment.each_arm()
    assert {label for pair in experiment.ahead for label in pair} <= {arm.label for arm in arms}
    assert (published_score(experiment) is None) == (experiment.score_of is None)
    assert outcome or experiment.cost
    for arm in arms:
        plans = [request.plan() for request in arm.requests(None)]
        for plan, result in zip(plans, outcome.results[arm.label] if outcome else (), strict=bool(outcome)):
            assert type(plan.settings).parse(result.model, result.dataset, result.settings) == plan.settings


def outcome_of(varied, **scores):
    """An outcome whose runs differ by their `varied`, a split or a seed."""
    like = next(record for record in shipped_results() if record.metric == "accuracy")

    def result(tests):
        first = like.runs[0].model_copy(update={"split": 0, "seed": 0})
        runs = (first.model_copy(update={varied: number, "test": test}) for number, test in enumerate(tests))
        return like.model_copy(update={"runs": tuple(runs)})

    return Outcome({label: [result(tests)] for label, tests in scores.items()})


def claim(**keys):
    return Experiment(name="", paper="FLODE", place="", claim="", **keys)


def test_shared_splits_are_paired_and_seeds_are_not():
    a, b = [0.61, 0.72, 0.815, 0.9], [0.6, 0.7, 0.8, 0.89]
    tests = {"split": stats.ttest_rel(a, b), "seed": stats.ttest_ind(a, b, equal_var=False)}
    for varied, test in tests.items():
        found = difference(outcome_of(varied, a=a, b=b), "a", "b")
        assert (found.mean - found.margin, found.mean + found.margin) == pytest.approx(test.confidence_interval())
    assert verdict(claim(ahead=[("a", "b")]), outcome_of("split", a=a, b=b)).startswith("Reproduced")
    assert verdict(claim(ahead=[("b", "a")]), outcome_of("split", a=a, b=b)).startswith("Not reproduced")
    assert verdict(claim(ahead=[("a", "b")]), outcome_of("seed", a=a, b=b)).startswith("Undecided")
    assert verdict(claim(ahead=[("a", "b")]), outcome_of("seed", a=[0.9], b=[0.1])).startswith("Undecided")


@pytest.mark.parametrize(
    ("errors", "runs", "other_model", "word"),
    [
        (-0.5, 10, False, "Reproduced"),
        (-1.5, 10, False, "Undecided"),
        (-2.5, 10, False, "Not reproduced"),
        (1, 1, False, "Undecided"),
        (1, 10, True, "Matched by another model"),
    ],
)
def test_a_published_score_is_judged_by_its_standard_error(errors, runs, other_model, word):
    experiment = claim(score_of=("cora", "flode-schrodinger", "paper"), other_model=other_model)
    score = published_score(experiment)
    ours = [score.mean + errors * score.std / 10**0.5] * runs
    assert verdict(experiment, outcome_of("split", ours=ours)).startswith(word)


TINY = """
[[experiment]]
name = "tiny"
paper = "FLODE"
place = "Fig. 0"
claim = "Depth helps"
published = "it does"
ahead = [["2", "1"]]
axis = { name = "depth", key = "model.layers", values = [1, 2] }
shared = { model = "gcn", dataset = "dsbm", splits = [0, 1] }
arms = [{ settings = { "data.cluster_nodes" = 20, "train.epochs" = 2 } }]
"""


def test_reproduce_lists_runs_draws_and_resumes(command, monkeypatch):
    assert all(f"\n{experiment.name} " in command("reproduce") for experiment in list_experiments()[::20])
    assert "Did you mean 'ringing'" in command("reproduce", "ringin", code=2)
    monkeypatch.setattr(table, "TABLE", Path("tiny.toml"))
    table.TABLE.write_text(TINY)
    printed = command("reproduce", "tiny", "--out=out", "--jobs=1")
    results = json.loads(Path("out/tiny.json").read_text())["results"]
    assert [found["settings"]["model"]["layers"] for (found,) in results.values()] == [1, 2]
    assert f"at depth 1, 2: {results['1'][0]['test_mean']:.3f}" in printed and "it does" in printed
    assert Path("out/tiny.png").read_bytes().startswith(b"\x89PNG")
    assert command("reproduce", "tiny", "--out=out", "--jobs=1") == printed
    assert command.notes.count("finished earlier") == 4


@pytest.mark.parametrize("name", ["ringing", "discontinuous-filter", "regular-graphs", "virtual-edges"])
def test_an_experiment_without_training_gives_our_finding(command, name):
    ours, yours = (line.split(":", 1)[1].strip() for line in command("reproduce", name).splitlines()[1:3])
    assert ours == yours and ours.endswith("Reproduced.")
