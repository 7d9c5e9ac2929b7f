"""The one training loop. It knows a model only as a module, and the data only through a source."""

import math
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.datasets.tasks.base import Scores
from zoo.datasets.tasks.metrics import selection_score
from zoo.trainers.callbacks import Callback
from zoo.trainers.optimisation import learning_rate, make_optimizer, plateau_factor
from zoo.trainers.source import Source, Step, diverged, feed
from zoo.trainers.state import Position, State
from zoo.trainers.stopping import Interrupted, StopRequest
from zoo.utils.console import Progress, note
from zoo.utils.deadline import check_deadline
from zoo.utils.errors import WriteError

SECONDS_BETWEEN_SAVES = 30.0


class Trainer:
    """Trains `model` on the steps of `source`. Its state is saved in `folder`, from where it resumes.

    Each of the named `val_folds`, a subset of the validation part, keeps the weights of its own best epoch too.
    """

    def __init__(
        self,
        model: nn.Module,
        source: Source,
        folder: Path,
        callbacks: Sequence[Callback] = (),
        val_folds: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self._model, self._source, self._val_folds = model, source, val_folds or {}
        self._callbacks = callbacks if source.context.ranks.leads else ()
        self._context = context = source.context
        self._options, self._ranks, self._task = context.options, context.ranks, context.dataset.task
        self._optimizer = make_optimizer(model, context.options)
        self._updates_per_epoch = math.ceil(source.steps_per_epoch / context.options.accumulate)
        self._replica = context.ranks.replicate(model)
        self.state = State(model, self._optimizer, source, folder, context.ranks)
        self.failed = self._is_stopped = False

    def fit(self, label: str) -> Position:
        """Train, or resume, to the end. The model is left with its best weights, in evaluation mode."""
        per_epoch, device = self._source.steps_per_epoch, self._context.device
        if self.state.restore():
            note(f"{label}: resuming in epoch {self.state.position.epochs + 1}.")
        position = self.state.position
        self._clock = self._saved_at = time.monotonic()
        with ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
            stop = stack.enter_context(StopRequest())
            for callback in self._callbacks:
                callback.on_start(self.state)
            progress = stack.enter_context(Progress(label, self._options.epochs * per_epoch, position.steps))
            steps = stack.enter_context(closing(feed(self._source, position.steps)))
            try:
                while not self._is_over():
                    if position.steps < (position.epochs + 1) * per_epoch:
                        progress.advance(self.update(steps))
                    elif entry := self._end_epoch(partial(self._check_stop, stop)):
                        self._tell_of(entry)
                        progress.advance(0, self._describe(entry))
                    if self._ranks.any(stop.signal is not None) and not self.failed:
                        raise Interrupted(stop.signal or signal.SIGTERM)
                    if time.monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES and not self.failed:
                        self._save()
            except Interrupted:
                self._save()
                raise
        self._count_time()
        if self.state.best_weights:
            self._model.load_state_dict(self.state.best_weights)
        self._model.eval()
        return position

    def _tell_of(self, entry: dict[str, Any]) -> None:
        """Hand an epoch's entry to the callbacks. If one of them raises, the run can resume from here."""
        try:
            for callback in self._callbacks:
                callback.on_epoch(deepcopy(entry) | {"split": self.state.split, "seed": self.state.seed})
        except WriteError:
            raise
        except BaseException:
            self._save()
            raise
        self._is_stopped = self._ranks.any(self.state.is_stopped)

    def update(self, steps: Iterator[Step]) -> int:
        """Make one update of the weights without waiting for the device. Return its number of steps."""
        options, position, per_epoch = self._options, self.state.position, self._source.steps_per_epoch
        index = position.steps % per_epoch
        count = min(options.accumulate, per_epoch - index)
        self._source.before_update(self._model, position.steps // per_epoch, index)
        if not self._model.training:
            self._replica.train()
        for number in range(count):
            step = next(steps)
            self._seed(position.steps + number)
            waits = number < count - 1 and isinstance(self._replica, nn.parallel.DistributedDataParallel)
            with self._replica.no_sync() if waits else nullcontext():  # type: ignore[operator]
                (self._loss(step) / count).backward()
        group = self._optimizer.param_groups[0]
        group["lr"] = self._rate(position.steps)
        if options.clip is not None:
            nn.utils.clip_grad_norm_(group["params"], options.clip, foreach=not group["params"][0].is_meta)
        self._optimizer.step()
        self._optimizer.zero_grad()
        if self.state.average:
            self.state.average.update(self._update_number(position.steps) + 1)
        position.steps += count
        return count

    def _update_number(self, step: int) -> int:
        """Return the update, counted from 0, that a step belongs to."""
        epoch, index = divmod(step, self._source.steps_per_epoch)
        return epoch * self._updates_per_epoch + index // self._options.accumulate

    def _rate(self, step: int) -> float:
        rate = learning_rate(self._options, self._update_number(step), self._updates_per_epoch)
        if self._options.schedule != "plateau":
            return rate
        history = self.state.position.history
        return rate * plateau_factor(
            (entry["epoch"], self._selection_key(entry["val"])) for entry in history if entry["val"]
        )

    def _loss(self, step: Step) -> Tensor:
        outputs = self._source.forward(self._replica, step)
        outputs = outputs if step.rows is None else outputs.index_select(0, step.rows)
        loss, terms = self._task.training_loss(outputs, step.targets, self._context.loss)
        terms = terms.float() * step.counts
        sums = self._ranks.total(torch.stack([loss.detach().float() * terms, terms]))
        self.state.loss_sums += sums
        # Ranks' gradients are averaged, so each is weighted by its share of the terms.
        return loss if self._ranks.count == 1 else loss * (terms * self._ranks.count / sums[1].clamp_min(1))

    def _seed(self, step: int) -> None:
        device = self._context.device
        generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        entropy = np.random.SeedSequence((self._context.seed, step, self._ranks.index, 2))
        generator.manual_seed(int(entropy.generate_state(1)[0]))

    def _check_stop(self, stop: StopRequest) -> None:
        """Stop a validation between its batches. Several ranks stop together, and so only after it."""
        check_deadline()
        if self._ranks.count == 1:
            stop.check()

    def _end_epoch(self, check: Callable[[], None]) -> dict[str, Any] | None:
        """Validate if it is due. Returns the epoch's entry in the history, or None if the run has diverged."""
        position, options = self.state.position, self._options
        total, terms = self.state.loss_sums.tolist()
        epoch, scores = position.epochs + 1, None
        if math.isfinite(total) and (epoch % options.eval_every == 0 or epoch == options.epochs or self._is_stopped):
            average = self.state.average
            with average.in_place_of_weights(self._source, position.epochs) if average else nullcontext():
                scores = self._validate(epoch, check)
        position.epochs = epoch
        if not math.isfinite(total) or (scores and diverged(scores)):
            self.failed = True
            return None
        self.state.loss_sums.zero_()
        rate = self._rate(position.steps - 1)
        position.history.append({"epoch": epoch, "loss": total / max(terms, 1), "lr": rate, "val": scores})
        return position.history[-1]

    def _validate(self, epoch: int, check: Callable[[], None]) -> Scores:
        """Score the model on the validation part, and keep its weights if they are the best so far."""
        position = self.state.position
        self._ranks.share_buffers(self._model.eval())
        by_part = self._source.evaluate(self._model, {"val": self._context.split.val, **self._val_folds}, check)
        scores = by_part.pop("val")
        if diverged(scores):
            return scores
        if self._beats(scores, position.best_scores):
            position.best_epoch, position.best_scores = epoch, scores
            self.state.best_weights = self._weights()
        for fold, own in by_part.items():
            if self._beats(own, position.fold_scores.get(fold)):
                position.fold_scores[fold], self.state.fold_weights[fold] = own, self._weights()
        return scores

    def _weights(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self._model.state_dict().items()}

    def _beats(self, scores: Scores, best: Scores | None) -> bool:
        return best is None or self._selection_key(scores) > self._selection_key(best)

    def _selection_key(self, scores: Scores) -> tuple[float, ...]:
        """Rank an epoch's validation scores, with higher for better. Without a metric's score, the loss decides."""
        found = selection_score(self._task.metric, scores)
        loss = scores["loss"] or 0.0
        if self._options.select == "loss" or found is None:
            return (-loss,)
        return found, 0 if self._options.select == "metric" else -loss

    def _is_over(self) -> bool:
        position, patience = self.state.position, self._options.patience
        if self.failed or position.epochs >= self._options.epochs:
            return True
        if self._is_stopped and position.best_epoch is not None:
            return True
        if patience is None or position.best_epoch is None or position.history[-1]["val"] is None:
            return False
        return position.epochs - position.best_epoch >= patience

    def _describe(self, entry: dict[str, Any]) -> str:
        metric = self._task.official_metric
        best = (self.state.position.best_scores or {}).get(metric)
        status = f"epoch {entry['epoch']}, loss {entry['loss']:.4f}"
        return status if best is None else f"{status}, best val {metric} {best:.4f}"

    def _count_time(self) -> None:
        now = time.monotonic()
        self.state.position.seconds += now - self._clock
        self._clock = now

    def _save(self) -> None:
        self._count_time()
        self.state.save()
        for callback in self._callbacks:
            callback.on_save(self.state)
        self._saved_at = time.monotonic()
