"""What happens inside a worker. Importing this is quick, so that a new one can be stopped at once."""

import gc
import pickle
import signal
import threading
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

from zoo.core.memo import Memo
from zoo.storage.parcels import Parcel
from zoo.system.allocator import YOUNG_OBJECTS, keep_freed_memory
from zoo.system.parallel import exit_with, using_threads

_OPENED = Memo()
# A cluster's worker may have several threads, and fits would share its random generators.
_ONE_AT_A_TIME = threading.Lock()


class Setting(NamedTuple):
    """What a worker must know to compute as the command's own process would."""

    parcel: Parcel
    device: str
    threads: int
    working_folder: Path


def settle_in(parent: int) -> None:
    exit_with(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command passes a Ctrl-C on
    keep_freed_memory()
    gc.set_threshold(YOUNG_OBJECTS)


def call(setting: Setting, message: bytes | None) -> Any:
    """Call the function in the `message`. Without one, only get ready."""
    from zoo.assembly import Devices
    from zoo.runs import fit  # noqa: F401 (imported while getting ready)
    from zoo.runs.registered import adopt
    from zoo.system.devices import choose_device

    folder = setting.working_folder
    with _ONE_AT_A_TIME, chdir(folder if folder.is_dir() else "."), using_threads(setting.threads):
        registered, shared = _OPENED.get("parcel", setting.parcel, setting.parcel.unpack)
        adopt(registered)
        if message is None:
            return None
        function, arguments = pickle.loads(message)
        return function(shared, Devices(choose_device(setting.device)), *arguments)
