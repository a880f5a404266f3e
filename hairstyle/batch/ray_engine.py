"""The Ray engine: the worker in a Ray Data actor pool."""

import json
import logging
import math
import pickle
from collections.abc import Callable
from itertools import batched

from hairstyle.batch.manifest import Record
from hairstyle.batch.plan import Item
from hairstyle.batch.ray_actor import MAX_ISOLATED_ATTEMPTS, WorkerActor
from hairstyle.batch.ray_cluster import connect_to_ray
from hairstyle.batch.ray_resources import DEFAULT_CPUS_PER_ACTOR, allocate_actors
from hairstyle.batch.worker import GPU_BATCH_SIZE, WorkerConfig
from hairstyle.core import errors

GROUPS_PER_CHUNK = 4  # Records reach the manifest a chunk at a time.
EXTRA_RETRY_COUNT = 10  # For failures that no item causes, such as a lost node.


def process_on_ray(
    config: WorkerConfig,
    items: list[Item],
    workers: int | None,
    address: str | None,
    on_staged: Callable[[Record], None],
) -> None:
    """Every node must see the inputs and the output directory at the same paths."""
    with connect_to_ray(address) as ray:
        device = str(config.task.stylist_settings.get("device"))
        allocation = allocate_actors(ray.nodes(), device, workers, len(items))
        group_size = config.batch_size or (
            GPU_BATCH_SIZE if allocation.gpus_per_actor else DEFAULT_CPUS_PER_ACTOR
        )
        chunk_size = min(GROUPS_PER_CHUNK * group_size, math.ceil(len(items) / allocation.actor_count))
        chunks = enumerate(batched(items, chunk_size, strict=False))
        rows = [{"chunk": pickle.dumps(chunk).hex()} for chunk in chunks]

        ray.data.DataContext.get_current().enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # Errors are raised as well as logged.
        results = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
            WorkerActor,
            fn_constructor_args=(config, max(1, int(allocation.cpus_per_actor))),
            batch_size=1,  # Ray rejects None with GPUs.
            compute=ray.data.ActorPoolStrategy(size=allocation.actor_count, max_tasks_in_flight_per_actor=1),
            num_cpus=allocation.cpus_per_actor,
            num_gpus=float(allocation.gpus_per_actor),
            # The default is unlimited.
            max_task_retries=MAX_ISOLATED_ATTEMPTS * chunk_size + EXTRA_RETRY_COUNT,
        )
        try:
            for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                for record in map(json.loads, batch["record"]):
                    if "fatal_error_type" in record:
                        raise getattr(errors, record["fatal_error_type"])(record["error"])
                    on_staged(record)
        except ray.exceptions.RayError as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise errors.HairstyleError(f"a Ray worker failed: {cause}") from error
