"""Each model's trials: making their fits, keeping what those predict, and picking the best."""

import math
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from zoo.comparison.candidates import Candidate
from zoo.comparison.clock import OutOfTime, time_limit
from zoo.comparison.protocol import Fit, Protocol
from zoo.comparison.rows import Member, Row, best_of
from zoo.core.errors import ZooError
from zoo.storage.tensors import read_arrays, write_arrays
from zoo.system.console import note, shown

OUT_OF_TIME = "ran out of time"
# A fit during which the process died this often is taken for the cause.
MOST_DEATHS = 2


class Trial(BaseModel):
    settings: dict[str, Any] | None = None
    fits: dict[str, float] = {}
    """The seconds of each that is made."""
    best_epochs: list[int] = []
    parameters: int | None = None
    seconds: float = 0.0
    error: str | None = None
    unended: int = 0
    """Attempts that began and neither ended nor were interrupted."""


class Trials:
    """Those of one model. `save` stores all models' trials."""

    def __init__(
        self, candidate: Candidate, protocol: Protocol, folder: Path, trials: list[Trial], save: Callable[[], None]
    ) -> None:
        self.candidate, self.name, self.trials = candidate, candidate.name, trials
        self.is_network = candidate.kind == "network"
        self._protocol, self._folder, self._save = protocol, folder, save
        self._rows: dict[tuple[int, int], Row] = {}
        while trials and trials[-1].error and not trials[-1].fits and trials[-1].unended < MOST_DEATHS:
            trials.pop()  # its cause may be gone
        for trial in trials:
            trial.error = None if trial.error == OUT_OF_TIME else trial.error

    def begin(self, seconds: float, limit: float) -> bool:
        """Make a new trial's first fit, in about `seconds` and at most `limit`. False if nothing is left to try."""
        if not self.trials or self.trials[-1].fits or self.trials[-1].error:  # else the last was interrupted
            self.trials.append(Trial())
            shutil.rmtree(self.file(len(self.trials) - 1, self._protocol.fits[0]).parent, ignore_errors=True)
        number, trial, started = len(self.trials) - 1, self.trials[-1], time.monotonic()
        if trial.settings is None:
            with self._attempt(trial, number, limit):
                if (settings := self.candidate.settings(number)) is None:
                    self.trials.pop()
                    return False
                trial.settings = settings if math.isinf(seconds) else self.candidate.paced(settings, seconds)
        return bool(trial.error) or self.advance(number, limit - (time.monotonic() - started))

    def missing(self, number: int) -> list[Fit]:
        trial = self.trials[number]
        return (
            []
            if trial.error or trial.settings is None
            else [fit for fit in self._protocol.fits if str(fit) not in trial.fits]
        )

    def advance(self, number: int, limit: float, fit: Fit | None = None) -> bool:
        """Make a trial's next fit, or this one."""
        trial, fit, started = self.trials[number], fit or self.missing(number)[0], time.monotonic()
        with self._attempt(trial, number, limit):
            fitted = self.candidate.fit(trial.settings or {}, fit, self.file(number, fit), trial.best_epochs)
            if not all(np.isfinite(values).all() for values in fitted.expected.values()):
                raise ZooError("Its predictions are not finite.")
            write_arrays(self.file(number, fit, "expected"), fitted.expected)
            trial.parameters, trial.fits[str(fit)] = fitted.parameters, time.monotonic() - started
            trial.best_epochs += [fitted.best_epoch] if fitted.best_epoch and fit.fold is not None else []
        if not trial.error and (not self.missing(number) or (self.is_network and fit.fold is not None)):
            row, metric = self.row_of(number), self._protocol.dataset.metric
            score = row.score(*row.held_out(fit.run)).get(metric)
            found = f"validation {metric} {'undefined' if score is None else shown(score)}"
            note(f"{self.name}, trial {number + 1}: {found} after {len(trial.fits)} of {len(self._protocol.fits)} fits")
        return True

    @contextmanager
    def _attempt(self, trial: Trial, number: int, limit: float) -> Iterator[None]:
        """Whatever one model does, the others go on."""
        started, trial.unended = time.monotonic(), trial.unended + 1
        self._save()
        try:
            with time_limit(limit if trial.unended <= MOST_DEATHS else 0):
                yield
        except OutOfTime:
            died = trial.unended > MOST_DEATHS
            trial.error = (
                "The process died twice while fitting it, perhaps for lack of memory." if died else OUT_OF_TIME
            )
        except MemoryError:
            trial.error = "Out of memory."
        except Exception as error:
            trial.error = str(error) if isinstance(error, ZooError) else f"{type(error).__name__}: {error}"
        finally:
            trial.unended -= 1
            trial.seconds += time.monotonic() - started
            self._save()
        if trial.error:
            note(f"{self.name}, trial {number + 1}: {trial.error}")

    def file(self, number: int, fit: Fit, what: str = "model") -> Path:
        return self._folder / self.name / f"trial{number + 1}" / f"{fit}-{what}.safetensors"

    def expected(self, number: int) -> dict[Fit, dict[str, np.ndarray]]:
        made = (fit for fit in self._protocol.fits if str(fit) in self.trials[number].fits)
        return {fit: read_arrays(self.file(number, fit, "expected")) for fit in made}

    def tested_fits(self, number: int, run_index: int) -> list[Fit]:
        """A run's last fit; or for a network that stopped before it, its folds, whose mean is tested."""
        protocol, run = self._protocol, self._protocol.runs[run_index]
        made = [fit for fit in protocol.fits if fit.run == run and str(fit) in self.trials[number].fits]
        return [protocol.final(run)] if protocol.final(run) in made else made * self.is_network

    def row_of(self, number: int) -> Row:
        trial, protocol = self.trials[number], self._protocol
        if (key := (number, len(trial.fits))) not in self._rows:
            expected, row = (
                self.expected(number),
                Row(self.name, protocol, settings=trial.settings or {}, parameters=trial.parameters),
            )
            row.val = {fit: found["val"] for fit, found in expected.items() if fit.fold is not None}
            for index, run in enumerate(protocol.runs):
                if fits := self.tested_fits(number, index):
                    row.test[run] = np.mean([expected[fit]["test"] for fit in fits], 0)
            files = [self.file(number, fit).relative_to(self._folder).as_posix() for fit in self.tested_fits(number, 0)]
            parts = [Member(kind=self.candidate.kind, file=file) for file in files]
            row.member = Member(kind="mean", parts=parts) if len(parts) > 1 else next(iter(parts), None)
            self._rows = {old: kept for old, kept in self._rows.items() if old[0] != number} | {key: row}
        return self._rows[key]

    def best(self, thorough: bool = False) -> int | None:
        """The number of the best trial. If `thorough`, of the best among those with the most fits."""
        rows = {number: self.row_of(number) for number, trial in enumerate(self.trials) if trial.fits}
        most = max((len(self.trials[number].fits) for number, row in rows.items() if row.member), default=0)
        rows = {n: row for n, row in rows.items() if row.member and (not thorough or len(self.trials[n].fits) == most)}
        numbers = {row: number for number, row in rows.items()}
        return numbers[best_of(list(numbers))] if numbers else None

    def row(self) -> Row:
        """The model's row in the table."""
        number, errors = self.best(thorough=True), [trial.error for trial in self.trials if trial.error]
        if number is None:
            failures = [error for error in errors if error != OUT_OF_TIME]
            row = Row(self.name, self._protocol, "failed" if failures else "stopped", next(iter(failures), OUT_OF_TIME))
        else:
            row, trial = self.row_of(number), self.trials[number]
            if len(trial.fits) < len(self._protocol.fits):
                row.status = "stopped"
                row.note = f"{len(trial.fits)} of {len(self._protocol.fits)} fits" + f"; {trial.error}" * bool(
                    trial.error
                )
        row.trials, row.seconds = len(self.trials), sum(trial.seconds for trial in self.trials)
        return row

    def prune(self) -> None:
        """Remove the models of complete trials that lost, which no later step can choose."""
        best = self.best(thorough=True)
        for number, trial in enumerate(self.trials):
            if number != best and len(trial.fits) == len(self._protocol.fits):
                for fit in self._protocol.fits:
                    self.file(number, fit).unlink(missing_ok=True)
