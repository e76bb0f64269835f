"""The GPU that Spark gave the running task."""

import os

from pyspark import TaskContext


def assigned_gpu() -> int | None:
    """Return the CUDA number of the task's GPU, or None if Spark gave it none.

    A job asks for GPUs with `spark.task.resource.gpu.amount`.
    """
    context = TaskContext.get()
    resource = context.resources().get("gpu") if context else None
    if resource is None or not resource.addresses:
        return None
    address, visible = resource.addresses[0], os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return visible.index(address) if address in visible else int(address)


def use_assigned_gpu() -> int | None:
    """Make the task's GPU the one that "cuda" means, and return its number.

    A worker outlives its task, so cache a model under that number.
    """
    if (gpu := assigned_gpu()) is not None:
        # Spark's discovery script counts as nvidia-smi does. CUDA's own order is fastest first.
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        import torch

        if torch.cuda.is_available():
            torch.cuda.set_device(gpu)
    return gpu
