"""Choosing where the workers run: in this process, or on Ray."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hairstyle.batch.manifest import Record
from hairstyle.batch.plan import Item, mark_reused_roles
from hairstyle.batch.task import Task
from hairstyle.core.errors import SettingError

ENGINES = ("local", "ray")


def _find_shared_roles(task: Task, items: list[Item]) -> frozenset[str]:
    """The references given for the whole run that no row or pairing varies."""
    return frozenset(
        role
        for role in task.reference_roles
        if role in items[0].photos
        and all(
            x.photos.get(role) == items[0].photos[role] and f"{role}_index" not in x.controls for x in items
        )
    )


@dataclass(frozen=True)
class Engine:
    name: str = "local"
    batch_size: int | None = None
    workers: int | None = None
    address: str | None = None

    def __post_init__(self) -> None:
        if self.name not in ENGINES:
            raise SettingError(f"there is no engine {self.name!r}; choose from {', '.join(ENGINES)}")
        if self.name == "local" and (self.address or self.workers):
            raise SettingError("--workers and --address need --engine ray")
        for name, count in (("batch_size", self.batch_size), ("workers", self.workers)):
            if count is not None and count < 1:
                raise SettingError(f"{name} must be at least 1, but is {count}")

    def process_items(
        self, task: Task, items: list[Item], work_directory: Path, on_staged: Callable[[Record], None]
    ) -> None:
        # These import PyTorch, which a run with no pending items does not need.
        from hairstyle.batch.ray_engine import process_on_ray
        from hairstyle.batch.worker import Worker, WorkerConfig

        config = WorkerConfig(task, work_directory, self.batch_size, _find_shared_roles(task, items))
        if self.name == "ray":
            process_on_ray(config, mark_reused_roles(items), self.workers, self.address, on_staged)
        else:
            Worker(config).process_items(mark_reused_roles(items), on_staged)
