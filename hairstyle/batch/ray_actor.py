"""The Ray actor, which runs a worker and bounds the retries of an item that kills its process."""

import json
import pickle
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from hairstyle.batch.manifest import Record
from hairstyle.batch.plan import Item
from hairstyle.batch.worker import Worker, WorkerConfig
from hairstyle.core.errors import HairstyleError
from hairstyle.core.files import translate_write_errors, write_atomically
from hairstyle.runtime import reuse_freed_memory

MAX_ISOLATED_ATTEMPTS = 2  # A single crash may be the node's fault.


def _count_attempt(path: Path) -> int:
    """Increment and return a counter, stored as a file's length so that it outlives the process."""
    with translate_write_errors(path), path.open("ab") as file:
        file.write(b".")
        return file.tell()


class WorkerActor:
    def __init__(self, config: WorkerConfig, thread_count: int) -> None:
        reuse_freed_memory()
        torch.set_num_threads(thread_count)
        self.config = config

    @cached_property
    def worker(self) -> Worker:
        return Worker(self.config)

    def process_chunk(self, chunk_index: int, items: list[Item]) -> list[Record]:
        """Ray repeats this call after a crash. A repeat runs the unfinished items one at a time."""
        prefix = f"{self.config.work_directory}/chunk-{chunk_index}"
        paths = {item.name: Path(f"{prefix}-{index}.json") for index, item in enumerate(items)}

        def save_record(record: Record) -> None:
            with write_atomically(paths[record["name"]]) as temporary_path:
                temporary_path.write_text(json.dumps(record))

        if _count_attempt(Path(f"{prefix}.attempts")) == 1:
            self.worker.process_items(items, save_record)
        for item in (item for item in items if not paths[item.name].exists()):
            if _count_attempt(paths[item.name].with_suffix(".attempts")) <= MAX_ISOLATED_ATTEMPTS:
                self.worker.process_items([item], save_record)
            else:
                error = f"its Ray worker died in {MAX_ISOLATED_ATTEMPTS} attempts, perhaps out of memory"
                save_record(self.config.task.build_record(item, f"{item.location}: {error}"))
        return [json.loads(path.read_text()) for path in paths.values()]

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, list[str]]:
        records: list[Record] = []
        try:
            for chunk in batch["chunk"]:
                records += self.process_chunk(*pickle.loads(bytes.fromhex(chunk)))
        except HairstyleError as error:  # Raised through Ray, it would be wrapped in a traceback.
            records.append({"fatal_error_type": type(error).__name__, "error": str(error)})
        return {"record": [json.dumps(record) for record in records]}
