"""Ranking the trials of the models in a comparison, by their stored predictions."""

from collections.abc import Sequence

import numpy as np

from zoo.automl.predictors.loading import Member
from zoo.automl.search.candidates import Candidate, best_of
from zoo.automl.search.fitting import OUT_OF_TIME
from zoo.automl.search.protocol import Fold, RunKey
from zoo.automl.search.trials import ComparedTrials


class Study:
    """The trials of several models under one protocol. The first is the constant baseline. A budget runs them."""

    def __init__(self, models: Sequence[ComparedTrials]) -> None:
        self.models, self.protocol, self.workers = models, models[0].protocol, models[0].workers
        self._candidates: dict[tuple[str, int], tuple[int, Candidate]] = {}

    def candidate(self, model: ComparedTrials, number: int) -> Candidate:
        """Return what a trial has predicted so far."""
        key, fits = (model.name, number), len(model.trials[number].fits)
        if key not in self._candidates or self._candidates[key][0] != fits:
            self._candidates[key] = fits, self._read_candidate(model, number)
        return self._candidates[key][1]

    def best_trial(self, model: ComparedTrials, most_fitted: bool = False) -> int | None:
        """Return the number of a model's best trial; with `most_fitted`, among those that have the most fits."""
        fits = {number: len(trial.fits) for number, trial in enumerate(model.trials) if trial.fits}
        fits = {number: count for number, count in fits.items() if self.candidate(model, number).member}
        if not fits:
            return None
        numbers = [number for number in fits if not most_fitted or fits[number] == max(fits.values())]
        by_candidate = {self.candidate(model, number): number for number in numbers}
        return by_candidate[best_of(list(by_candidate))]

    def best_trials(self) -> list[tuple[ComparedTrials, int]]:
        """List each model that has a usable trial, with the number of its best."""
        numbers = map(self.best_trial, self.models)
        return [(model, number) for model, number in zip(self.models, numbers, strict=True) if number is not None]

    def leader(self) -> Candidate:
        return best_of([self.candidate(*trial) for trial in self.best_trials()])

    def tested_folds(self, model: ComparedTrials, number: int, run: RunKey) -> list[Fold]:
        """List the folds whose mean is tested: all of a bag, or else the last, or all of a network that stopped."""
        made = [fold for fold in self.protocol.folds if fold.run == run and str(fold) in model.trials[number].fits]
        if model.space.is_bagged:
            return sorted(made, key=lambda fold: fold.number is not None)
        if self.protocol.final(run) in made:
            return [self.protocol.final(run)]
        return made if model.space.is_costly else []

    def row(self, model: ComparedTrials) -> Candidate:
        """Return the candidate that stands for a model in the table."""
        number = self.best_trial(model, most_fitted=True)
        if number is None:
            errors = [trial.error for trial in model.trials if trial.error and trial.error != OUT_OF_TIME]
            row = Candidate(
                model.name, self.protocol, "failed" if errors else "stopped", next(iter(errors), OUT_OF_TIME)
            )
        else:
            row, trial = self.candidate(model, number), model.trials[number]
            if len(trial.fits) < len(model.folds):
                row.status = "stopped"
                row.note = "; ".join(filter(None, [f"{len(trial.fits)} of {len(model.folds)} fits", trial.error]))
        row.trials, row.seconds = len(model.trials), model.seconds
        return row

    def runners_up(self) -> list[Candidate]:
        """List the trials of bagged models that are not their rows. They may still add to an ensemble."""
        return [
            self.candidate(model, number)
            for model in self.models
            for number, trial in enumerate(model.trials)
            if model.space.is_bagged and trial.fits and number != self.best_trial(model, most_fitted=True)
        ]

    def prune(self) -> None:
        """Remove the models of complete trials that lost, which no later step can choose."""
        for model in (model for model in self.models if not model.space.is_bagged):
            best = self.best_trial(model, most_fitted=True)
            for number, trial in enumerate(model.trials):
                if number != best and len(trial.fits) == len(self.protocol.folds):
                    for fold in self.protocol.folds:
                        model.model_file(number, fold).unlink(missing_ok=True)

    def _read_candidate(self, model: ComparedTrials, number: int) -> Candidate:
        trial, predictions = model.trials[number], model.predictions(number)
        candidate = Candidate(
            model.name,
            self.protocol,
            settings=trial.settings or {},
            parameters=trial.parameters,
            is_network=model.space.is_costly,
            spreads_labels=model.space.spreads_labels,
            reads_edges=model.space.reads_edges,
            first_fits={model.model_file(number, self.protocol.folds[0]): 1.0},
            val={fold: found["val"] for fold, found in predictions.items() if fold.number is not None},
        )
        for run in self.protocol.runs:
            if folds := self.tested_folds(model, number, run):
                candidate.test[run] = np.mean([predictions[fold]["test"] for fold in folds], 0)
        files = [model.model_file(number, fold) for fold in self.tested_folds(model, number, self.protocol.runs[0])]
        parts = [
            Member(kind="file", model=model.name, file=file.relative_to(model.parent).as_posix()) for file in files
        ]
        candidate.member = (
            Member(kind="mean", model=model.name, parts=parts) if len(parts) > 1 else next(iter(parts), None)
        )
        return candidate
