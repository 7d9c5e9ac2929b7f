"""Finding a kind of task by the name that settings and checkpoints give it."""

from zoo.datasets.tasks import classification, regression  # noqa: F401 (they define kinds)
from zoo.datasets.tasks.base import Task
from zoo.utils.errors import unknown


def task_class(kind: str) -> type[Task]:
    """Find the imported subclass of `Task` whose ``kind`` this is."""
    classes = Task.__subclasses__()
    for found in classes:
        classes += found.__subclasses__()
    kinds = {found.kind: found for found in classes if "kind" in vars(found)}
    if kind not in kinds:
        raise unknown("task", kind, kinds)
    return kinds[kind]
