"""Taking items from their input files to staged result files. Both engines run this."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import Any

from hairstyle.batch.commit import is_disk_full
from hairstyle.batch.inputs import DecodedSource, InputReader
from hairstyle.batch.manifest import Record, build_entry
from hairstyle.batch.plan import Item
from hairstyle.batch.source_cache import SourceCache, SourceKey
from hairstyle.batch.sources import File
from hairstyle.batch.stages import StageRunner
from hairstyle.batch.task import Task
from hairstyle.batch.writers import Writers
from hairstyle.core.errors import HairstyleError, OutOfMemoryError, SettingError, WeightsError
from hairstyle.core.files import compute_sha256
from hairstyle.core.memory import is_out_of_memory
from hairstyle.core.parallel import get_worker_count, map_chunks_parallel
from hairstyle.core.presets import PRESETS
from hairstyle.core.progress import time_stage
from hairstyle.fitting.lower_face import require_beard
from hairstyle.imaging.io import Photo
from hairstyle.inversion.embedding import Embedding
from hairstyle.parsing.head import Head

GPU_BATCH_SIZE = 16


@dataclass(frozen=True)
class WorkerConfig:
    task: Task
    work_directory: Path  # For staged results and spilled embeddings.
    batch_size: int | None
    shared_roles: frozenset[str]  # Every item has the same photo in these, so an error in one stops the run.


@dataclass(eq=False)
class ItemState:
    item: Item
    sources: dict[str, Head | Embedding] = field(default_factory=dict)  # By role.
    planned: Any = None  # From `StageRunner.plan_item`.
    writers: Writers = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    error: str | None = None


@dataclass(frozen=True, eq=False)
class Group:
    """Items that are computed together. A future holds one photo's value or error for all that use it."""

    states: list[ItemState]
    decoded: dict[SourceKey, Future[DecodedSource]]


@contextmanager
def _record_failure(*states: ItemState) -> Iterator[None]:
    """Fail `states` with the block's error, or raise it if it would fail every item of the run."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise OutOfMemoryError("the device has too little free memory for one photo") from error
        if isinstance(error, WeightsError) or is_disk_full(error):
            raise
        message = str(error) if isinstance(error, HairstyleError) else repr(error)
        if len(states) > 1:
            message += f" (in a group of {len(states)}; --batch-size 1 isolates the item)"
        names_file = isinstance(error, HairstyleError) and not isinstance(error, SettingError)
        for state in states:
            state.error = message if names_file else f"{state.item.location}: {message}"


class Worker:
    def __init__(self, config: WorkerConfig) -> None:
        self.config, self.task = config, config.task
        self.stages, self.inputs = StageRunner(config.task), InputReader(config.task)
        self.cache = SourceCache(config.work_directory)
        # Steps through the whole generator take three times the memory, too much to multiply by default.
        is_rendered = PRESETS[self.task.stylist_settings["preset"]].embed.rendered
        cpu_batch_size = 1 if is_rendered else get_worker_count(self.stages.device)
        is_gpu = self.stages.device.type == "cuda"
        self.batch_size = config.batch_size or (GPU_BATCH_SIZE if is_gpu else cpu_batch_size)

    def _get_key(self, item: Item, role: str) -> SourceKey:
        return item.photos[role].location, (self.task.controls | item.controls).get(f"{role}_index")

    def _decode_source(self, state: ItemState, role: str) -> DecodedSource:
        with time_stage("read", state.seconds):
            return self.inputs.decode_source(state.item, role)

    def _start_reading(self, items: Sequence[Item], reader: ThreadPoolExecutor) -> Group:
        group = Group([ItemState(item) for item in items], {})
        for state in group.states:
            for role in state.item.photos:
                if (key := self._get_key(state.item, role)) not in self.cache and key not in group.decoded:
                    group.decoded[key] = reader.submit(self._decode_source, state, role)
        return group

    def _run_parallel[T](self, function: Callable[[T], None], values: Sequence[T]) -> None:
        map_chunks_parallel(lambda chunk: list(map(function, chunk)), values, self.stages.device)

    def _run_photo(self, state: ItemState, group: Group) -> None:
        with _record_failure(state):
            decoded = group.decoded[key := self._get_key(state.item, "face")].result()
            assert isinstance(decoded.source, Photo)
            with time_stage("crop" if self.task.stage == "crop" else "parse", state.seconds):
                state.writers = self.stages.run_photo(decoded.source, key[1], decoded.labels)

    def _load_source(self, state: ItemState, role: str, group: Group) -> Head | Embedding:
        """Return the cached source, or else parse the photo."""
        key = self._get_key(state.item, role)
        prefetched = group.decoded.get(key)
        # This comes first, since the record needs the checksums even if another worker cached the source.
        decoded = prefetched.result() if prefetched else None
        if source := self.cache.load_source(key):
            return source
        decoded = decoded or self._decode_source(state, role)  # Evicted since the group was read.
        with time_stage("parse", state.seconds):
            if not isinstance(decoded.source, Photo):
                return self.stages.resolve_embedding(decoded.source)
            return self.stages.parse_source(decoded.source, key[1], decoded.labels)

    def _load_sources(self, group: Group) -> dict[SourceKey, Future[Head | Embedding]]:
        """Load each distinct photo of the group once, in parallel."""
        users = {self._get_key(x.item, role): (x, role) for x in group.states for role in x.item.photos}
        sources = {key: Future[Head | Embedding]() for key in users}

        def resolve_future(key: SourceKey) -> None:
            try:
                sources[key].set_result(self._load_source(*users[key], group))
            except Exception as error:  # Raised by `result`, for each item that uses the photo.
                sources[key].set_exception(error)

        # The cache is not thread-safe. A single item keeps all threads, and so rounds as `transfer` does.
        for key in (key for key in users if key in self.cache or len(group.states) == 1):
            resolve_future(key)
        self._run_parallel(resolve_future, [key for key in users if not sources[key].done()])
        return sources

    def _run_group(self, states: list[ItemState]) -> None:
        """Run `states` together, or in smaller groups once the device has run out of memory."""
        while states := [state for state in states if not (state.error or state.writers)]:
            chunk = states[: self.batch_size]
            with _record_failure(*chunk):
                try:
                    outputs = self.stages.run_group([state.planned for state in chunk])
                except Exception as error:
                    if len(chunk) == 1 or not is_out_of_memory(error):
                        raise
                    self.batch_size = len(chunk) // 2
                    continue
                for state, output in zip(chunk, outputs, strict=True):
                    state.writers = output.writers
                    for stage, seconds in output.seconds.items():
                        state.seconds[stage] = state.seconds.get(stage, 0) + seconds
                    embeddings = {head.key: x for head, x in output.embeddings.items()}
                    for role, source in state.sources.items():
                        if isinstance(source, Head):
                            state.sources[role] = embeddings.get(source.key, source)

    def _update_cache(self, state: ItemState) -> None:
        for role in state.item.photos:
            if role not in state.item.reused_roles:
                self.cache.pop(self._get_key(state.item, role), None)
            elif role in state.sources:
                self.cache[self._get_key(state.item, role)] = state.sources[role]

    def _process_group(self, group: Group) -> None:
        if self.task.stage in ("crop", "segment"):
            self._run_parallel(lambda state: self._run_photo(state, group), group.states)
            return
        sources = self._load_sources(group)
        for role in self.config.shared_roles:
            shared_source = sources[self._get_key(group.states[0].item, role)].result()
            head = self.stages.parse_source(shared_source)
            (require_beard if role == "beard" else Head.require_hair)(head)
        for state in group.states:
            with _record_failure(state):
                state.sources = {x: sources[self._get_key(state.item, x)].result() for x in state.item.photos}
                state.planned = self.stages.plan_item(state.sources, self.inputs.decode_controls(state.item))
        self._run_group(group.states)
        for state in group.states:
            self._update_cache(state)
            state.sources, state.planned = {}, None

    def _stage_files(self, state: ItemState) -> Record:
        """Write the item's files to the work directory. The record's `outputs` point there."""
        outputs = {}
        with _record_failure(state), time_stage("write", state.seconds):
            for suffix, write in state.writers.items():
                write(path := self.config.work_directory / f"{secrets.token_hex(8)}{suffix}")
                outputs[state.item.name + suffix] = build_entry(File.from_path(path), compute_sha256(path))
        return self.task.build_record(state.item, state.error, self.inputs.checksums) | {
            "outputs": {} if state.error else outputs,
            "seconds": {stage: round(seconds, 3) for stage, seconds in state.seconds.items()},
        }

    def process_items(self, items: Sequence[Item], on_staged: Callable[[Record], None]) -> None:
        """One thread decodes the next group, and another writes the previous one and calls `on_staged`."""
        chunks = batched(items, self.batch_size, strict=False)
        writes: list[Future[None]] = []
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            next_group = self._start_reading(next(chunks, ()), reader)
            while (group := next_group).states:
                next_group = self._start_reading(next(chunks, ()), reader)
                self._process_group(group)
                for write in writes:
                    write.result()
                writes = [writer.submit(lambda x: on_staged(self._stage_files(x)), x) for x in group.states]
            for write in writes:
                write.result()
