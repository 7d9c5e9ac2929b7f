"""The result of an experiment, as result.json holds it."""

import functools
import platform
import shutil
import statistics
import subprocess
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
import torch

import zoo
from zoo.datasets.dataset import Dataset, Split
from zoo.experiment.assembly import Experiment
from zoo.experiment.plan import Plan
from zoo.nn.model import count_parameters
from zoo.storage.formats import FORMATS
from zoo.system.console import shown

RUN_KEYS = (
    "split",
    "seed",
    "status",
    "val",
    "test",
    "best_epoch",
    "epochs",
    "seconds",
    "checkpoint",
    "scores",
    "ranks",
)


def summarise(
    plan: Plan, experiment: Experiment, runs: Sequence[dict[str, Any]], data_digest: str | None
) -> dict[str, Any]:
    return {
        "format": FORMATS["result"],
        "model": plan.settings.model_name,
        "dataset": plan.settings.dataset_name,
        "recipe": plan.recipe,
        "modified": list(plan.modified),
        "trials": plan.trials,
        "files": dict(plan.files),
        "plugins": list(plan.plugins),
        "metric": experiment.dataset.metric,
        "parameters": count_parameters(experiment.blank),
        **test_summary(runs),
        "runs": [{key: run[key] for key in (*RUN_KEYS, "constant") if key in run} for run in runs],
        "constant_mean": statistics.fmean(constants) if (constants := _constants(runs, "test")) else None,
        "warnings": experiment.dataset.warnings + no_better(experiment.dataset, runs),
        "official_splits": len(experiment.dataset.splits),
        "departures": list(experiment.dataset.departures),
        "data_digest": data_digest,
        "settings": plan.settings.groups(),
        "versions": versions(),
        "hardware": hardware(experiment.device),
    }


def constant_scores(dataset: Dataset, split: Split) -> dict[str, float | None] | None:
    """On a user's own data, where no published score gives a scale."""
    return (
        {part: dataset.constant_score(split, getattr(split, part)) for part in ("val", "test")}
        if dataset.is_own
        else None
    )


def _constants(runs: Sequence[dict[str, Any]], part: str) -> list[float]:
    return [score for run in runs if (score := (run.get("constant") or {}).get(part)) is not None]


def no_better(dataset: Dataset, runs: Sequence[dict[str, Any]]) -> list[str]:
    """A warning if the mean score does not beat the constant answer's."""
    for part, name in ("test", "test"), ("val", "validation"):
        scored = [run for run in runs if run[part] is not None and run.get("status") != "failed"]
        if constants := _constants(scored, part):
            own, constant = statistics.fmean(run[part] for run in scored), statistics.fmean(constants)
            if (constant - own if dataset.task.lower_is_better else own - constant) > 1e-6 * abs(constant):
                return []
            scores = f"{name} {dataset.metric} {shown(own)} against {shown(constant)}"
            return [f"The model is no better than a constant answer: {scores}."]
    return []


def test_summary(runs: Sequence[dict[str, Any]]) -> dict[str, float | None]:
    """Failed runs stay out of the mean."""
    tests = [run["test"] for run in runs if run["status"] == "finished" and run["test"] is not None]
    return {
        "test_mean": statistics.fmean(tests) if tests else None,
        "test_std": statistics.stdev(tests) if len(tests) > 1 else None,
    }


def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("dgl", "numpy", "scipy", "ogb")}
    return {
        "dgl-zoo": zoo.__version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        **libraries,
        **({"commit": commit} if (commit := _commit()) else {}),
    }


@functools.cache
def _commit() -> str:
    """As setup.py has noted it, or as the clone has it. It ends in -dirty if files had changed."""
    package = Path(zoo.__file__).parent
    if (noted := package / "commit.txt").exists():
        return noted.read_text(encoding="utf-8").strip()
    if not (package.parent / ".git").exists() or not shutil.which("git"):
        return ""
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.run(command, cwd=package.parent, capture_output=True, text=True, check=False).stdout.strip()


def hardware(device: torch.device) -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return {
        "cpu": names[0].partition(":")[2].strip() if names else platform.processor() or platform.machine(),
        "threads": torch.get_num_threads(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
    }
