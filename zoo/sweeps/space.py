"""The settings to search, and the next ones to try."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from zoo.core.errors import ZooError, unknown
from zoo.core.options import typed_value
from zoo.experiment.plan import Settings

DEFAULT_SEARCH = {"train.lr": "0.001..0.03:log", "train.weight_decay": "1e-5..0.1:log", "model.dropout": "0..0.7"}
RANGE = re.compile(r"(?P<low>[^,]+?)\.\.(?P<high>[^,:]+)(?P<log>:log)?")
FORMS = "Give LOW..HIGH, LOW..HIGH:log with LOW above 0, or choices with commas between them."


class Space:
    def __init__(self, search: Mapping[str, str | Sequence[Any]], settings: Settings) -> None:
        current = {key: value for key, value in settings.deciding().items() if not key.startswith("data.")}
        for key in search:
            if key.startswith("data."):
                raise ZooError(f"{key} changes what is scored, so a sweep cannot search it.")
            if key not in current:
                raise unknown("setting", key, current)
        self._distributions = {key: _distribution(key, search[key], current[key]) for key in sorted(search)}

    def describe(self) -> dict[str, Any]:
        describe = optuna.distributions.distribution_to_json
        return {key: json.loads(describe(distribution)) for key, distribution in self._distributions.items()}

    def suggest(self, trials: Sequence[Mapping[str, Any]], lower_is_better: bool) -> dict[str, Any]:
        """It depends on the finished `trials` alone, so a resumed search goes on as an unbroken one."""
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=len(trials))
        study = optuna.create_study(sampler=sampler, direction="minimize" if lower_is_better else "maximize")
        optuna.logging.set_verbosity(verbosity)
        # A failure counts as the worst score, which steers the search away from it.
        worst = float("inf" if lower_is_better else "-inf")
        for trial in trials:
            if trial["settings"]:
                params = {key: self._coded(key, value, json.dumps) for key, value in trial["settings"].items()}
                value = worst if trial["val"] is None else trial["val"]
                study.add_trial(
                    optuna.trial.create_trial(params=params, distributions=self._distributions, value=value)
                )
        return {
            key: self._coded(key, value, json.loads) for key, value in study.ask(self._distributions).params.items()
        }

    def _coded(self, key: str, value: Any, code: Any) -> Any:
        """Optuna gets choices as JSON, since they may be lists."""
        return code(value) if isinstance(self._distributions[key], CategoricalDistribution) else value


def _distribution(key: str, given: str | Sequence[Any], current: Any) -> BaseDistribution:
    if isinstance(given, str) and (match := RANGE.fullmatch(given)):
        try:
            low, high, log = float(match["low"]), float(match["high"]), bool(match["log"])
            if not isinstance(current, float) and all(re.fullmatch(r"-?\d+", match[end]) for end in ("low", "high")):
                return IntDistribution(int(low), int(high), log)
            return FloatDistribution(low, high, log)
        except ValueError:
            raise ZooError(f"Cannot search {key} in '{given}'. {FORMS}") from None
    choices = typed_value(given) if isinstance(given, str) else given
    if isinstance(choices, str):
        choices = [typed_value(word.strip()) for word in choices.split(",")]
    if not isinstance(choices, Sequence) or len(choices) < 2:
        raise ZooError(f"Cannot search {key} in '{given}'. {FORMS}")
    return CategoricalDistribution([json.dumps(choice) for choice in choices])
