"""The device that models run on, and how much memory it has left."""

import ctypes
import logging
import os
from functools import cache
from pathlib import Path

import psutil
import torch

from sidmill.machine import usable_memory

NVIDIA_DRIVER = Path("/dev/nvidiactl")

log = logging.getLogger("sidmill")


@cache
def device_type() -> str:
    """Return "cuda" or "cpu". Say so, once, if the machine has a GPU that torch cannot use."""
    if torch.cuda.is_available():
        return "cuda"
    if NVIDIA_DRIVER.exists() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        cause = f"its CUDA {torch.version.cuda} does not suit the driver" if torch.version.cuda else "it is a CPU build"
        log.warning(f"Warning: this machine has an NVIDIA GPU, but torch will use the CPU, probably because {cause}.")
    return "cpu"


def device_name() -> str:
    return (
        torch.cuda.get_device_name() if device_type() == "cuda" else f"the CPU with {torch.get_num_threads()} threads"
    )


def free_bytes() -> int:
    """Return what this process can still allocate. The processes of one machine share its main memory."""
    if device_type() == "cuda":
        return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    processes, used = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), resident_bytes()
    return min(psutil.virtual_memory().available // processes, usable_memory() // processes - used)


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def release_freed_memory() -> None:
    """glibc keeps the pages of freed tensors, which within one pass can come to twice the memory in use."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
