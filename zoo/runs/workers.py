"""Fits side by side: in processes of this machine, or wherever a joblib backend sends them."""

import copy
import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, Self, TypeVar

import psutil
from joblib import Parallel, delayed
from joblib.externals.loky.backend import get_context

from zoo.assembly import Devices
from zoo.runs import worker
from zoo.runs.jobs import Jobs
from zoo.runs.registered import registered
from zoo.storage.files import writing_to
from zoo.storage.parcels import Parcel, pickled
from zoo.system.console import note
from zoo.system.parallel import shielding_new_processes, using_threads
from zoo.trainers.stopping import SIGNALS, Interrupted

Item = TypeVar("Item")
Result = TypeVar("Result")

PARCELS = ".jobs-"
SECONDS_TO_SAVE = 10


class Workers:
    """Calls functions of ``(shared, devices, ...)``. With one job that happens in this process, and none is started.

    The code that hands out the work may run in several threads, by `each`. They take turns, and one gives way only
    while it waits for a result. So that code needs no locks of its own.
    """

    def __init__(self, jobs: Jobs, shared: Any, devices: Devices, folder: Path) -> None:
        self.count = len(jobs)
        self._jobs, self._shared, self._devices, self._folder = jobs, shared, devices, folder
        self._is_here = self.count == 1 and jobs.cluster is None
        self._slots: list[_Process | _Remote] = []
        groups = [jobs.devices, ("cpu",) * jobs.for_baselines]
        self._groups = [_Group(own, ThreadPoolExecutor(len(own)), SimpleQueue()) for own in groups if own]
        self._turn, self._is_stopping = threading.Lock(), False
        self._lanes = ThreadPoolExecutor(self.count)

    def __enter__(self) -> Self:
        for stale in self._folder.glob(f"{PARCELS}*"):  # of a command that was killed
            shutil.rmtree(stale, ignore_errors=True)
        self._stack = ExitStack()
        self._stack.enter_context(using_threads(self._jobs.threads))
        self._turn.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self.stop()

    def stop(self) -> None:
        """End the workers. One that is training saves its state first."""
        if self._is_stopping:
            return
        self._is_stopping = True
        self._turn.release()
        for group in self._groups:
            group.queue.shutdown(wait=False, cancel_futures=True)
        for slot in self._slots:
            slot.interrupt()
        for slot in self._slots:
            slot.close()
        for group in self._groups:
            group.queue.shutdown()
        self._lanes.shutdown(cancel_futures=True)

    def submit(self, function: Callable[..., Result], *arguments: Any, is_baseline: bool = False) -> "Pending[Result]":
        """Queue a call. In this process, it is made only when its result is asked for."""
        if self._is_here:
            return Pending(partial(function, self._shared, self._devices, *arguments))
        self._start()
        group = self._groups[-1 if is_baseline else 0]
        future = group.queue.submit(self._call, group, pickled((function, arguments)))
        return Pending(partial(self._wait_for, future), future)

    def each(self, function: Callable[[Item], Any], items: Iterable[Item]) -> None:
        """Call a `function` that submits work for each item, for as many at a time as there are jobs."""

        def in_turn(item: Item) -> None:
            with self._turn:
                if not self._is_stopping:
                    function(item)

        items = list(items)
        if self._is_here or not items:
            for item in items:
                function(item)
            return
        self._start()
        lanes = [self._lanes.submit(in_turn, item) for item in items]
        for lane in self._giving_way(partial(wait, lanes, return_when=FIRST_EXCEPTION)).done:
            lane.result()

    def _start(self) -> None:
        """Start the workers and wait until they have the data, so that no fit's time pays for that."""
        if self._slots:
            return
        jobs = self._jobs
        note(f"Fitting {self.count} at a time{'' if jobs.cluster is None else ' on the cluster'}.")
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                self._stack.callback(signal.signal, number, signal.signal(number, _interrupt))
        with writing_to(self._folder, "Free some space, or give --jobs 1."):
            folder = tempfile.TemporaryDirectory(prefix=PARCELS, dir=self._folder, ignore_cleanup_errors=True)
            path = Path(self._stack.enter_context(folder), "data").resolve()
            parcel = Parcel.pack((registered() if jobs.has_own_code else [], self._shared), path)
        places = [(group, device) for group in self._groups for device in group.devices]
        for group, device in places:
            setting = worker.Setting(parcel, device, jobs.threads, Path.cwd())
            self._slots.append(_Process(setting) if jobs.cluster is None else _Remote(setting, jobs.cluster))
            group.idle.put(self._slots[-1])
        for future in [group.queue.submit(self._call, group, None) for group, _ in places]:
            future.result()

    def _call(self, group: "_Group", message: bytes | None) -> Any:
        """Have an idle worker make a call. If that is killed, a new one tries once more, from what was saved."""
        slot = group.idle.get()
        try:
            for tries_left in 1, 0:
                try:
                    return slot.call(message)
                except BrokenExecutor:
                    if self._is_stopping:
                        raise KeyboardInterrupt from None
                    if not tries_left:
                        raise
                    note("A worker was killed, perhaps for lack of memory. A new one takes up its fit.")
        finally:
            group.idle.put(slot)

    def _wait_for(self, future: Future[Result]) -> Result:
        try:
            return self._giving_way(future.result)
        finally:
            if self._is_stopping:
                raise KeyboardInterrupt

    def _giving_way(self, waiting: Callable[[], Result]) -> Result:
        self._turn.release()
        try:
            return waiting()
        finally:
            self._turn.acquire()


@dataclass(frozen=True)
class _Group:
    """Workers that share one queue of calls."""

    devices: tuple[str, ...]
    queue: ThreadPoolExecutor
    idle: SimpleQueue["_Process | _Remote"]


@dataclass(frozen=True)
class Pending(Generic[Result]):
    result: Callable[[], Result]
    future: Future[Result] | None = None

    def cancel(self) -> None:
        """Take the call out of the queue, unless it has begun."""
        if self.future:
            self.future.cancel()


def _interrupt(number: int, _: Any) -> None:
    raise Interrupted(number)


class _Process:
    """A worker with a pool of its own, since the death of one worker ends all others in its pool."""

    def __init__(self, setting: worker.Setting) -> None:
        self._setting = setting
        self._pool: ProcessPoolExecutor | None = None
        self._process: psutil.Process | None = None
        self._is_busy = self._is_closing = False

    def call(self, message: bytes | None) -> Any:
        try:
            self._is_busy = True
            if self._pool is None and not self._is_closing:
                # Unlike spawn, loky does not run the script again. Its own pool would restart a worker that grows.
                self._pool = ProcessPoolExecutor(1, get_context("loky"), worker.settle_in, (os.getpid(),))
                with shielding_new_processes():
                    started = self._pool.submit(os.getpid)
                self._process = psutil.Process(started.result())
            if self._pool is None or self._is_closing:
                raise KeyboardInterrupt
            return self._pool.submit(worker.call, self._setting, message).result()
        except BrokenExecutor:
            self._pool = None
            raise
        finally:
            self._is_busy = False

    def interrupt(self) -> None:
        self._is_closing = True
        if self._process and self._is_busy:
            with suppress(psutil.Error):
                self._process.terminate()

    def close(self) -> None:
        deadline = time.monotonic() + SECONDS_TO_SAVE
        while self._is_busy and time.monotonic() < deadline:
            time.sleep(0.02)
        if self._process:
            with suppress(psutil.Error):
                self._process.kill()
        if pool := self._pool:
            pool.shutdown()


class _Remote:
    """One call at a time on a cluster, which chooses the worker. A call that has begun there runs to its end."""

    def __init__(self, setting: worker.Setting, backend: Any) -> None:
        self._setting, self._stack = setting, ExitStack()
        # With one job, joblib would make the call in this process.
        self._parallel = self._stack.enter_context(Parallel(2, backend=copy.copy(backend), batch_size=1))
        self._turn = threading.Lock()

    def call(self, message: bytes | None) -> Any:
        with self._turn:
            return self._parallel([delayed(worker.call)(self._setting, message)])[0]

    def interrupt(self) -> None: ...

    def close(self) -> None:
        with self._turn:
            self._stack.close()
