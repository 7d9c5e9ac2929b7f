"""A space proposes the settings of one model's trials. These are the spaces of a sweep and of a baseline."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from pydantic import BaseModel

from zoo.automl.search.fitting import Attempt
from zoo.automl.search.protocol import EvaluationProtocol
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.problem import Problem
from zoo.datasets.tasks.metrics import oriented
from zoo.models.registry import baseline_entry
from zoo.recipes.settings import Plan, Settings, flattened, grouped
from zoo.runs.request import Request
from zoo.utils.errors import ZooError, unknown
from zoo.utils.options import typed_value

NETWORK_SEARCH = {"train.lr": "0.001..0.03:log", "train.weight_decay": "1e-5..0.1:log", "model.dropout": "0..0.7"}
RANGE = re.compile(r"(?P<low>[^,]+?)\.\.(?P<high>[^,:]+)(?P<log>:log)?")
FORMS = "Give LOW..HIGH, LOW..HIGH:log with LOW above 0, or choices with commas between them."
# A search draws so many trials at random. It then proposes several at once, so that they can run side by side.
RANDOM_TRIALS, TRIALS_PER_ROUND = 11, 4


class Trial(BaseModel):
    """One choice of settings, and what is known of it."""

    settings: dict[str, Any] | None = None
    fits: dict[str, float] = {}
    """The seconds of each fit that is made, by its fold."""
    scores: list[float] = []
    """The validation score of each, where no predictions are kept."""
    val: float | None = None
    """The mean of the `scores`, once all are there."""
    best_epochs: list[int] = []
    parameters: int | None = None
    seconds: float = 0.0
    error: str | None = None
    deaths: int = 0
    """How often the process has died since the last attempt that ended."""

    @property
    def has_begun(self) -> bool:
        return bool(self.fits or self.error) or self.val is not None


class Space:
    name: str
    is_costly = False
    """Whether trials are judged on the first fold, and only the best of them goes on to the others."""
    spreads_labels = False
    ignores_data = False
    """These two are those of a baseline."""
    is_bagged = False
    """Whether its model is the mean of all its fits, and not the last alone."""
    reads_edges = True
    is_fitted = False
    """Whether it is a checkpoint that is taken as it is."""
    is_paced = False
    """Whether `paced` can shorten its trials."""

    def propose(self, trials: Sequence[Trial]) -> dict[str, Any] | None:
        """Return the settings that the trial after these changes, or None if there is nothing left to try."""
        raise NotImplementedError

    def waits_for(self, number: int) -> int:
        """Count the first trials whose scores the proposal of trial `number` depends on."""
        return 0

    def plan(self, changes: Mapping[str, Any]) -> Plan:
        """Resolve all settings of a trial."""
        raise NotImplementedError

    def paced(
        self, changes: dict[str, Any], seconds: float, epoch: Attempt, protocol: EvaluationProtocol
    ) -> dict[str, Any]:
        """Change a trial so that a fit takes about `seconds` at most. `epoch` has measured the seconds of an epoch."""
        raise NotImplementedError

    def final_plan(self, trial: Trial) -> Plan:
        """Resolve the settings of the last fit of a cross-validation, which has no validation part."""
        return self.plan(trial.settings or {})


class GridSpace(Space):
    """All combinations of the values that a baseline offers. Those that change the fewest defaults come first."""

    def __init__(self, name: str, problem: CustomProblem, overrides: Mapping[str, Any]) -> None:
        self.name, self._problem = name, problem
        baseline = baseline_entry(name).baseline
        self.spreads_labels, self.ignores_data = baseline.spreads_labels, baseline.ignores_data
        self.keys = {f"model.{key}" for key in baseline.options.model_fields}
        named = flattened({"model": baseline_entry(name).defaults})  # what its name promises
        self._fixed = {key: value for key, value in overrides.items() if key in self.keys} | named
        self.is_bagged = baseline.is_bagged and problem.is_one_custom_graph
        self.reads_edges = baseline.reads_edges(self.plan({}).settings.model)
        self._choices = {
            key: values for key, values in baseline_search(name, problem).items() if key not in self._fixed
        }

    def propose(self, trials: Sequence[Trial]) -> dict[str, Any] | None:
        combinations = product(*(range(len(values)) for values in self._choices.values()))
        ordered = sorted(
            combinations, key=lambda positions: (np.count_nonzero(positions), sum(positions), positions[::-1])
        )
        if len(trials) >= len(ordered):
            return None
        return {key: self._choices[key][place] for key, place in zip(self._choices, ordered[len(trials)], strict=True)}

    def plan(self, changes: Mapping[str, Any]) -> Plan:
        groups = grouped({**changes, **self._fixed}) | {"data": self._problem.options.model_dump()}
        return Plan(Settings.parse(self.name, self._problem.name, groups))


class SearchSpace(Space):
    """Ranges and choices that Optuna's TPE sampler searches. The first trial is the recipe itself."""

    def __init__(self, request: Request, search: Mapping[str, str | Sequence[Any]] | None) -> None:
        self.name, self._request = request.model, request
        settings = request.plan().settings
        if not search:
            search = NETWORK_SEARCH if settings.is_network else baseline_search(self.name, request.problem)
        groups = ("model.", "train.") if settings.is_network else ("model.",)
        current = {key: value for key, value in settings.deciding().items() if key.startswith(groups)}
        for key in search:
            if key.startswith("data."):
                raise ZooError(f"{key} changes what is scored, so a sweep cannot search it.")
            if key not in current:
                raise unknown("setting", key, current)
        self._distributions = {key: _distribution(key, search[key], current[key]) for key in sorted(search)}

    def describe(self) -> dict[str, Any]:
        from optuna.distributions import distribution_to_json

        return {key: json.loads(distribution_to_json(values)) for key, values in self._distributions.items()}

    def propose(self, trials: Sequence[Trial]) -> dict[str, Any] | None:
        """Propose from the finished `trials` alone, so that a resumed search goes on as an unbroken one."""
        import optuna

        if not trials:
            return {}
        if not self._distributions:
            return None
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=len(trials)), direction="maximize")
        optuna.logging.set_verbosity(verbosity)
        metric = self._request.problem.dataset.metric
        for trial in trials[: self.waits_for(len(trials))]:
            if trial.settings:
                params = {key: self._coded(key, value, json.dumps) for key, value in trial.settings.items()}
                # A failure counts as the worst score, which steers the search away from it.
                score = -np.inf if trial.val is None else oriented(metric, trial.val)
                study.add_trial(optuna.create_trial(params=params, distributions=self._distributions, value=score))
        proposed = study.ask(self._distributions).params
        return {key: self._coded(key, value, json.loads) for key, value in proposed.items()}

    def waits_for(self, number: int) -> int:
        return 0 if number < RANDOM_TRIALS else number - (number - RANDOM_TRIALS) % TRIALS_PER_ROUND

    def plan(self, changes: Mapping[str, Any]) -> Plan:
        return self._request.plan(changes)

    def _coded(self, key: str, value: Any, code: Any) -> Any:
        """Apply `code` to a choice. Optuna gets choices as JSON, since they may be lists."""
        return code(value) if hasattr(self._distributions[key], "choices") else value


def baseline_search(name: str, problem: Problem) -> dict[str, Sequence[Any]]:
    return flattened({"model": baseline_entry(name).baseline.choices(problem.dataset)})


def _distribution(key: str, given: str | Sequence[Any], current: Any) -> Any:
    """Read a range or some choices. `current` is the setting's value, whose type tells whole numbers from others."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    refusal = ZooError(f"Cannot search {key} in '{given}'. {FORMS}")
    span = RANGE.fullmatch(given) if isinstance(given, str) else None
    if span:
        is_whole = not isinstance(current, float) and all(re.fullmatch(r"-?\d+", span[end]) for end in ("low", "high"))
        try:
            if is_whole:
                return IntDistribution(int(span["low"]), int(span["high"]), bool(span["log"]))
            return FloatDistribution(float(span["low"]), float(span["high"]), bool(span["log"]))
        except ValueError:
            raise refusal from None
    choices = typed_value(given) if isinstance(given, str) else given
    if isinstance(choices, str):
        choices = [typed_value(word.strip()) for word in choices.split(",")]
    if not isinstance(choices, Sequence) or len(choices) < 2:
        raise refusal
    return CategoricalDistribution([json.dumps(choice) for choice in choices])
