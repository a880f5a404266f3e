"""Dividing a Ray cluster's CPUs and GPUs between actors."""

import logging
import math
from dataclasses import dataclass
from typing import Any

from hairstyle.core.errors import SettingError

log = logging.getLogger(__name__)
DEFAULT_CPUS_PER_ACTOR, MAX_CPUS_PER_ACTOR = 2, 8
RESOURCE_PRECISION = 10_000  # Ray counts resources in these fractions.


@dataclass(frozen=True)
class ActorAllocation:
    actor_count: int
    cpus_per_actor: float
    gpus_per_actor: float = 0


def _round_down(amount: float) -> float:
    """Ray accepts whole amounts, or fractions below 1."""
    return int(amount) or int(amount * RESOURCE_PRECISION) / RESOURCE_PRECISION


def _allocate_gpus(nodes: list[dict[str, float]], actor_count: int) -> ActorAllocation:
    actors_per_gpu = math.ceil(actor_count / sum(node["GPU"] for node in nodes))
    # An actor can use only the CPUs of its GPU's node.
    cpus = min(node.get("CPU", 0) / (node["GPU"] * actors_per_gpu) for node in nodes)
    return ActorAllocation(
        actor_count, _round_down(min(cpus, MAX_CPUS_PER_ACTOR)), _round_down(1 / actors_per_gpu)
    )


def _allocate_cpus(cpu_counts: list[int], actor_count: int) -> ActorAllocation:
    """The largest equal allocation with which all the actors fit, none of them spanning nodes."""
    for cpus in range(MAX_CPUS_PER_ACTOR, 0, -1):
        if sum(cpu_count // cpus for cpu_count in cpu_counts) >= actor_count:
            return ActorAllocation(actor_count, cpus)
    return ActorAllocation(actor_count, _round_down(1 / math.ceil(actor_count / sum(cpu_counts))))


def allocate_actors(
    nodes: list[dict[str, Any]], device: str, workers: int | None, item_count: int
) -> ActorAllocation:
    """`nodes` is from `ray.nodes()`. Without `workers`, there is one actor for each GPU or two CPUs."""
    resources = [node["Resources"] for node in nodes if node["Alive"]]
    if device != "cpu" and (gpu_nodes := [node for node in resources if node.get("GPU")]):
        gpu_count = int(sum(node["GPU"] for node in gpu_nodes))
        return _allocate_gpus(gpu_nodes, min(workers or gpu_count, item_count))
    if cpu_counts := [int(node["CPU"]) for node in resources if node.get("CPU", 0) >= 1]:
        default_count = sum(max(1, cpu_count // DEFAULT_CPUS_PER_ACTOR) for cpu_count in cpu_counts)
        return _allocate_cpus(cpu_counts, min(workers or default_count, item_count))
    if workers is None:
        raise SettingError(
            "the Ray cluster has no CPUs; add a node, or give --workers to wait for its autoscaler"
        )
    log.info("The Ray cluster has no CPUs; waiting for its autoscaler")
    return ActorAllocation(min(workers, item_count), DEFAULT_CPUS_PER_ACTOR, device.startswith("cuda"))
