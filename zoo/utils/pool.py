"""The one pool of worker processes. Preprocessing, screening and parallel fits all use it."""

import copy
import functools
import gc
import hashlib
import mmap
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from multiprocessing import resource_tracker
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import cloudpickle
import psutil
from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky.backend import get_context
from joblib.externals.loky.backend import resource_tracker as loky_resource_tracker
from threadpoolctl import ThreadpoolController

from zoo.utils.console import note, track
from zoo.utils.errors import ZooError
from zoo.utils.memory import YOUNG_OBJECTS, keep_freed_memory

Item = TypeVar("Item")
Output = TypeVar("Output")

# Below this many items, starting the workers costs more than they save.
FEWEST_ITEMS_FOR_WORKERS = 1000
SECONDS_TO_SAVE = 10
ALIGNMENT = 64

_context: Any = None
"""In a worker process, the first argument of each call."""


@dataclass(eq=False)
class _Call:
    message: bytes
    workers: Sequence[int]
    outcome: Future
    may_retry: bool


class Pool:
    """Calls ``function(context, *arguments)`` in workers, one for each of the `contexts`.

    With `forks`, workers inherit their context and this process's imports where the system allows. Otherwise they
    start afresh. A joblib backend as `cluster` takes the place of local processes. With `retries`, a new worker
    repeats the call of one that was killed. Calls advance only during `wait`.
    """

    def __init__(self, contexts: Sequence[Any], forks: bool = False, cluster: Any = None, retries: bool = True) -> None:
        self._retries = retries
        self._workers = [_Remote(context, cluster) if cluster else _Process(context, forks) for context in contexts]
        self._queue: list[_Call] = []
        self._running: dict[int, tuple[Future, _Call]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """End the workers. A busy one gets SIGTERM first, so that a fit saves its state."""
        for number in self._running:
            self._workers[number].terminate()
        wait([future for future, _ in self._running.values()], SECONDS_TO_SAVE)
        for worker in self._workers:
            worker.close()

    def submit(self, function: Callable[..., Any], *arguments: Any, workers: Sequence[int] = ()) -> Future:
        """Queue a call for one of the numbered `workers`, by default for any."""
        self._queue.append(
            _Call(pickled((function, arguments)), workers or range(len(self._workers)), Future(), self._retries)
        )
        return self._queue[-1].outcome

    def wait(self, futures: Collection[Future]) -> None:
        """Return once one of these submitted calls has ended."""
        self._dispatch()
        while not any(future.done() for future in futures):
            wait([future for future, _ in self._running.values()], return_when=FIRST_COMPLETED)
            for number in [number for number, (future, _) in self._running.items() if future.done()]:
                self._collect(number)
            self._dispatch()

    def map(self, function: Callable[[Any, Item], Output], items: Iterable[Item]) -> Iterator[Output]:
        """Yield ``function(context, item)`` in order. Few calls run ahead, so that results do not pile up."""
        submitted = (self.submit(function, item) for item in items)
        ahead = deque(islice(submitted, 3 * len(self._workers)))
        while ahead:
            self.wait([ahead[0]])
            yield ahead.popleft().result()
            ahead.extend(islice(submitted, 1))

    def _dispatch(self) -> None:
        self._queue = [call for call in self._queue if not call.outcome.cancelled()]
        for number, worker in enumerate(self._workers):
            call = next((call for call in self._queue if number in call.workers), None)
            if call and number not in self._running:
                self._queue.remove(call)
                self._running[number] = worker.submit(call.message), call

    def _collect(self, number: int) -> None:
        future, call = self._running.pop(number)
        error = future.exception()
        if isinstance(error, BrokenExecutor):
            self._workers[number].close()
        if call.outcome.cancelled():
            return
        if isinstance(error, BrokenExecutor) and call.may_retry:
            note("A worker was killed, perhaps for lack of memory. A new one takes up its work.")
            self._queue.insert(0, replace(call, may_retry=False))
        elif error:
            call.outcome.set_exception(error)
        else:
            call.outcome.set_result(future.result())


class _Process:
    """A worker with an executor of its own, since the death of one process ends all others of its executor."""

    def __init__(self, context: Any, forks: bool) -> None:
        self._context, self._forks = context, forks and sys.platform == "linux"
        self._executor: ProcessPoolExecutor | None = None

    def submit(self, message: bytes) -> Future:
        if self._executor is not None:
            with suppress(BrokenExecutor):  # it was killed while idle
                return self._executor.submit(_call, message)
        # Unlike spawn, loky does not run the user's script again.
        starting = get_context("fork" if self._forks else "loky")
        context = self._context if self._forks else pickled(self._context)
        self._executor = ProcessPoolExecutor(1, starting, _start_worker, (os.getpid(), context))
        with shielding_new_processes():
            future = self._executor.submit(_call, message)
        self._processes = list(self._executor._processes.values())
        return future

    def terminate(self) -> None:
        for process in self._processes:
            process.terminate()

    def close(self) -> None:
        if self._executor is not None:
            for process in filter(BaseProcess.is_alive, self._processes):
                with suppress(psutil.Error):
                    psutil.Process(process.pid).kill()
            self._executor.shutdown()
            self._executor = None


class _Remote:
    """One call at a time on a cluster, which chooses the machine. A call that has begun there runs to its end."""

    def __init__(self, context: Any, backend: Any) -> None:
        self._context, self._stack = pickled(context), ExitStack()
        # With one job, joblib would make the call in this process.
        self._parallel = self._stack.enter_context(Parallel(2, backend=copy.copy(backend), batch_size=1))
        self._thread = self._stack.enter_context(ThreadPoolExecutor(1))

    def submit(self, message: bytes) -> Future:
        return self._thread.submit(lambda: self._parallel([delayed(_call)(message, self._context)])[0])

    def terminate(self) -> None: ...

    def close(self) -> None:
        self._stack.close()


def _start_worker(parent: int, context: Any) -> None:
    def exit_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    global _context
    _context = context
    threading.Thread(target=exit_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes a Ctrl-C on
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    keep_freed_memory()
    gc.set_threshold(YOUNG_OBJECTS)


def _call(message: bytes, context: Any = None) -> Any:
    function, arguments = pickle.loads(message)
    context = context or _context
    return function(_unpickled(context) if isinstance(context, bytes) else context, *arguments)


_unpickled = functools.lru_cache(1)(pickle.loads)


def parallel_map(
    function: Callable[[Item], Output], items: Iterable[Item], total: int, label: str, weight: float = 1
) -> Iterator[Output]:
    """Yield `function` of each item in order, with a progress bar. An item costs as much as `weight` small graphs."""
    if total == 1 and weight <= 1:
        yield from map(function, items)
    elif total * weight < FEWEST_ITEMS_FOR_WORKERS or total < 8 or cpu_count() == 1:
        with _thread_pools().limit(limits=1, user_api="blas"):  # threads only slow small matrices down
            yield from track(map(function, items), label, total) if total >= 8 else map(function, items)
    else:
        remaining, size = iter(items), max(1, int(32 / weight))
        batches = iter(lambda: list(islice(remaining, size)), [])
        with Pool([function] * min(cpu_count(), 32)) as pool:
            yield from track(chain.from_iterable(pool.map(_map_batch, batches)), label, total)


def _map_batch(function: Callable[[Item], Output], batch: list[Item]) -> list[Output]:
    with _thread_pools().limit(limits=1):
        return list(map(function, batch))


@contextmanager
def shielding_new_processes() -> Iterator[None]:
    """Keep Ctrl-C from the processes that start inside the block, which would each print a traceback.

    They inherit the signals that this thread blocks. The command itself gets the signal when the block ends.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    for tracker in resource_tracker, loky_resource_tracker:  # starting one unblocks the signal
        tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@functools.cache
def _thread_pools() -> ThreadpoolController:
    """Find the numerical libraries' thread pools, which takes some milliseconds."""
    import scipy.linalg  # noqa: F401 (it brings a pool of its own)

    return ThreadpoolController()


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Let PyTorch and the numerical libraries use so many threads inside the block."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with _thread_pools().limit(limits=count, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)


def pickled(value: Any, **options: Any) -> bytes:
    try:
        return cloudpickle.dumps(value, 5, **options)
    except (pickle.PicklingError, TypeError) as error:
        raise ZooError(f"Your code holds something that cannot go to a worker ({error}). Give --jobs 1.") from error


class Payload(NamedTuple):
    """A handle to a pickled object whose arrays the workers memory-map, and so share.

    The handle reaches them through their pipe. They unpickle the file only if it has the handle's digest.
    """

    path: Path
    spans: tuple[tuple[int, int], ...]
    """The start and the end of the pickle, and then of each array."""
    digest: str

    @classmethod
    def pack(cls, value: Any, path: Path) -> Self:
        arrays: list[pickle.PickleBuffer] = []
        stream = pickled(value, buffer_callback=arrays.append)
        spans = []
        with path.open("wb") as file:
            for content in (memoryview(stream), *(array.raw() for array in arrays)):
                spans.append((file.tell(), file.tell() + len(content)))
                file.write(content)
                file.write(bytes(-file.tell() % ALIGNMENT))
        return cls(path, tuple(spans), hashlib.sha256(stream).hexdigest())

    def unpack(self) -> Any:
        try:
            with self.path.open("rb") as file:
                content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        except OSError as error:
            raise ZooError(f"A worker cannot read {self.path}. Choose an --out that all machines share.") from error
        stream, *arrays = (content[start:end] for start, end in self.spans)
        checked = bytes(stream)
        if hashlib.sha256(checked).hexdigest() != self.digest:
            raise ZooError(f"{self.path} was changed while the workers needed it. Give the same command again.")
        return pickle.loads(checked, buffers=arrays)
