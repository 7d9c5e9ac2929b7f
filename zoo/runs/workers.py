"""Fits side by side: in processes of this machine, or wherever a joblib backend sends them."""

import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from zoo.datasets import catalog
from zoo.models import registry
from zoo.models.mpnn import options as mpnn_options
from zoo.runs.experiment import Devices
from zoo.runs.jobs import Jobs
from zoo.trainers.stopping import SIGNALS, Interrupted
from zoo.utils.cache import Memo
from zoo.utils.console import note
from zoo.utils.devices import choose_device
from zoo.utils.files import writing_to
from zoo.utils.pool import Payload, Pool, using_threads

PAYLOADS = ".jobs-"

Coroutine = Generator[Future, None, Any]
"""Code that hands out fits. It yields the future of a call to wait for it."""

_OPENED = Memo()
# A cluster's worker may have several threads, and fits would share its random generators.
_ONE_AT_A_TIME = threading.Lock()


class Workers(ExitStack):
    """Calls ``function(shared, devices, *arguments)``. With one job no worker is started, and calls run in `wait`."""

    def __init__(self, jobs: Jobs, shared: Any, devices: Devices, folder: Path) -> None:
        super().__init__()
        self.count = len(jobs)
        self._jobs, self._shared, self._devices, self._folder = jobs, shared, devices, folder
        self._deferred: dict[Future, Callable[[], Any]] = {}
        self._pool: Pool | None = None

    def __enter__(self) -> Self:
        for stale in self._folder.glob(f"{PAYLOADS}*"):  # of a command that was killed
            shutil.rmtree(stale, ignore_errors=True)
        self.enter_context(using_threads(self._jobs.threads))
        return self

    def submit(self, function: Callable[..., Any], *arguments: Any, is_baseline: bool = False) -> Future:
        """Queue a call. A baseline's goes to the jobs on the CPU, if there are such jobs beside those on GPUs."""
        jobs = self._jobs
        if self.count == 1 and jobs.cluster is None:
            future: Future = Future()
            self._deferred[future] = partial(function, self._shared, self._devices, *arguments)
            return future
        of_networks, of_baselines = range(len(jobs.devices)), range(len(jobs.devices), self.count)
        workers = of_baselines if is_baseline and of_baselines else of_networks
        return self._started().submit(_call_in_worker, function, *arguments, workers=workers)

    def wait(self, futures: Sequence[Future]) -> None:
        """Return once one of these calls has ended."""
        if self._pool:
            self._pool.wait(futures)
        elif not futures[0].done():
            futures[0].set_result(self._deferred.pop(futures[0])())

    def result(self, future: Future) -> Any:
        self.wait([future])
        return future.result()

    def run(self, coroutines: Iterable[Coroutine]) -> None:
        """Run coroutines to their ends, as many at a time as there are jobs. They all run in this thread."""
        remaining = iter(coroutines)
        waiting: dict[Coroutine, Future] = {}
        with ExitStack() as stack:
            while True:
                ready = next((own for own, future in waiting.items() if future.done()), None)
                if ready is None and len(waiting) < self.count and (ready := next(remaining, None)):
                    stack.callback(ready.close)
                    if self.count > 1:
                        self._started()
                if ready is None and not waiting:
                    return
                if ready is None:
                    self.wait(list(waiting.values()))
                elif (future := next(ready, None)) is None:
                    waiting.pop(ready, None)
                else:
                    waiting[ready] = future

    def _started(self) -> Pool:
        """Start the workers and wait until they have the data, so that no fit's time pays for that."""
        if self._pool:
            return self._pool
        jobs = self._jobs
        note(f"Fitting {self.count} at a time{'' if jobs.cluster is None else ' on the cluster'}.")
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                self.callback(signal.signal, number, signal.signal(number, _interrupt))
        with writing_to(self._folder, "Free some space, or give --jobs 1."):
            folder = tempfile.TemporaryDirectory(prefix=PAYLOADS, dir=self._folder, ignore_cleanup_errors=True)
            path = Path(self.enter_context(folder), "data").resolve()
            payload = Payload.pack((_registrations() if jobs.has_user_code else [], self._shared), path)
        devices = [*jobs.devices, *["cpu"] * jobs.for_baselines]
        contexts = [_WorkerContext(payload, device, jobs.threads, Path.cwd()) for device in devices]
        self._pool = pool = self.enter_context(Pool(contexts, cluster=jobs.cluster))
        for future in [pool.submit(_call_in_worker, None, workers=[number]) for number in range(self.count)]:
            self.result(future)
        return pool


class _WorkerContext(NamedTuple):
    """What a worker must know to compute as the command's own process would."""

    payload: Payload
    device: str
    threads: int
    working_folder: Path


def _call_in_worker(context: _WorkerContext, function: Callable[..., Any] | None, *arguments: Any) -> Any:
    """Call the `function`. Without one, only load the data."""
    folder = context.working_folder
    with _ONE_AT_A_TIME, chdir(folder if folder.is_dir() else "."), using_threads(context.threads):
        registered, shared = _OPENED.get("payload", context.payload, context.payload.unpack)
        for table, entries in zip(_registrations(), registered, strict=False):
            table.update(entries)
        return function and function(shared, Devices(choose_device(context.device)), *arguments)


def _registrations() -> list[dict[str, Any]]:
    """Return the tables that hold a user's models, layers and datasets."""
    return [registry._MODELS, mpnn_options._LAYERS, catalog._DATASETS]


def _interrupt(number: int, _: Any) -> None:
    raise Interrupted(number)
