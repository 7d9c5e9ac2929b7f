"""python -m docs.generate.record FOLDER NAME... runs experiments in FOLDER, and keeps their records and figures.

Arms whose results are on the leaderboard are not run again.
"""

import json
import sys
from pathlib import Path

from zoo.report.boards import SHIPPED
from zoo.report.experiments.running import run_experiment
from zoo.report.experiments.table import RECORDS, Outcome, find_experiment
from zoo.report.experiments.verdicts import outcome_text, verdict
from zoo.runs.result import Result

IMAGES = Path(__file__).parents[1] / "images"


def record(experiment, folder):
    arms = [arm for arm in experiment.each_arm() if arm.record]
    known = {arm.label: list(map(Result.read, sorted(SHIPPED.glob(f"{arm.record}.json")))) for arm in arms}
    outcome, figure = run_experiment(experiment, folder, "cpu", 1, None, Outcome(known))
    own = outcome._replace(results={label: found for label, found in outcome.results.items() if label not in known})
    if own.results or own.finding:
        (RECORDS / f"{experiment.name}.json").write_text(json.dumps(own.as_dict(), ensure_ascii=False) + "\n", "utf-8")
    if experiment.analysis or experiment.axis:
        figure.savefig(IMAGES / f"{experiment.name}.png", dpi=100)
    print(f"{experiment.name}: {outcome_text(experiment, outcome)}. {verdict(experiment, outcome)}", flush=True)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        record(find_experiment(name), Path(sys.argv[1]))
