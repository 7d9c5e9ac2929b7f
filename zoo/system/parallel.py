"""Spread preprocessing over the processor's cores."""

import functools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky.backend import resource_tracker as loky_resource_tracker
from threadpoolctl import ThreadpoolController

from zoo.system.console import track

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this many items, starting the workers costs more than they save.
FEWEST_ITEMS_FOR_WORKERS = 1000


@functools.cache
def exit_with(parent: int) -> None:
    """End this worker when its parent ends, even if that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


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


def _call_in_worker(parent: int, function: Callable[[Item], Result], item: Item) -> Result:
    if os.getpid() != parent:
        exit_with(parent)
    return function(item)


@functools.cache
def _thread_pools() -> ThreadpoolController:
    """Finding them takes milliseconds."""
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


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], total: int, label: str, weight: float = 1
) -> Iterator[Result]:
    """`function` of each item, in order, with a progress bar. An item stands for `weight` small graphs or molecules."""
    if total == 1 and weight <= 1:
        yield from map(function, items)
    elif total * weight < FEWEST_ITEMS_FOR_WORKERS or total < 8:
        with _thread_pools().limit(limits=1, user_api="blas"):  # threads only slow small matrices down
            yield from track(map(function, items), label, total) if total >= 8 else map(function, items)
    else:
        # A small bound on the tasks in flight keeps finished results from piling up in memory.
        batch_size = max(1, int(32 / weight))
        pool = Parallel(min(cpu_count(), 32), "loky", return_as="generator", max_nbytes=None, batch_size=batch_size)
        with shielding_new_processes():
            results = pool(delayed(_call_in_worker)(os.getpid(), function, item) for item in items)
        yield from track(results, label, total)
