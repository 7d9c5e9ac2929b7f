"""How many fits run side by side, on which devices, and with how many threads."""

from dataclasses import dataclass, replace
from typing import Any, Self

import joblib
import torch
from joblib.parallel import get_active_backend

from zoo.datasets.catalog import is_built_in, is_unnamed
from zoo.datasets.problem import Problem, encode
from zoo.utils.devices import choose_device
from zoo.utils.errors import ZooError
from zoo.utils.memory import free_memory

# A size is a count of nodes and edges. On less than this, the workers take longer to start than they save.
SMALLEST_SIZE = 5000
# A further thread pays only for each so much more.
SIZE_PER_THREAD, MOST_THREADS = 500_000, 8
# A generous guess at a worker's memory: at rest, and for each node, each edge and each value that a step holds.
WORKER_BYTES, NODE_BYTES, EDGE_BYTES, VALUE_BYTES = 1e9, 8000, 200, 100
MEMORY_SHARE = 0.7


@dataclass(frozen=True)
class Jobs:
    devices: tuple[str, ...]
    """The device of each job."""
    threads: int
    has_user_code: bool = False
    cluster: Any = None
    """The joblib backend that the user has chosen, if it is not this machine's processes."""
    for_baselines: int = 0
    """Further jobs on the CPU, which fit the baselines while the GPUs' jobs fit the networks."""

    def __len__(self) -> int:
        return len(self.devices) + self.for_baselines

    def beside(self, on_cpu: "Jobs") -> Self:
        """Add jobs for baselines, which need no GPU, on the cores that the GPUs' jobs leave."""
        if self.cluster is not None or "cpu" in self.devices:
            return self
        return replace(self, for_baselines=max(0, len(on_cpu) - len(self)))

    @classmethod
    def choose(
        cls, asked: int | None, device: str, problem: Problem, most: int, has_user_code: bool, repeatable: bool
    ) -> Self:
        """Take the number that is `asked` for, or else what the machine has room for. `most` could ever be busy.

        The last digits of a sum follow the number of threads. So with `repeatable`, that does not follow the jobs.
        A user's own code goes to workers only when asked, as it may rely on what their program has set up.
        """
        check_jobs(asked)
        backend, configured = get_active_backend()
        dataset, has_user_code = (
            problem.dataset,
            has_user_code or not (is_built_in(problem.name) or is_unnamed(problem.name)),
        )
        cores = min(joblib.cpu_count(), torch.get_num_threads())
        size = dataset.graphs.num_nodes + int(dataset.graphs.edge_counts.sum())
        threads = min(1 + size // SIZE_PER_THREAD, cores, MOST_THREADS)
        if not type(backend).__module__.startswith("joblib._parallel_backends"):
            count = asked or backend.effective_n_jobs(configured or -1)
            return cls((device,) * max(1, min(count, most)), threads, has_user_code, backend)
        devices = _devices(device)
        if asked:
            count = asked
        elif size < SMALLEST_SIZE or has_user_code or backend.nesting_level:  # in another's worker, cores are taken
            count = 1
        else:
            count = min(most, cores // threads if devices == ["cpu"] else len(devices))
            count = min(count, _room_for(problem)) if count > 1 else count
        count = max(1, min(count, most))
        placed = tuple(devices[job % len(devices)] for job in range(count))
        if not repeatable:
            threads = torch.get_num_threads() if count == 1 else max(1, cores // count)
        return cls(placed, threads, has_user_code)


def check_jobs(asked: int | None) -> None:
    if asked is not None and not (isinstance(asked, int) and asked >= 1):
        raise ZooError(f"--jobs takes a whole number from 1, not {asked}. Leave it out to use the whole machine.")


def _devices(name: str) -> list[str]:
    """List all GPUs, unless one is named."""
    first = choose_device(name)
    if first.type == "cpu" or ":" in name:
        return [str(first)]
    count = torch.cuda.device_count()
    return [f"cuda:{(first.index + place) % count}" for place in range(count)]


def _room_for(problem: Problem) -> int:
    """Count the workers that the free memory holds."""
    dataset = encode(problem)[1]
    graphs = dataset.graphs
    share = 1 if dataset.is_one_graph else min(1, 256 * graphs.sizes.max() / graphs.num_nodes)
    needed = share * (NODE_BYTES * graphs.num_nodes + EDGE_BYTES * graphs.edge_counts.sum())
    needed += WORKER_BYTES + VALUE_BYTES * graphs.num_nodes * dataset.signature.in_dim
    return int(MEMORY_SHARE * free_memory() / needed)
