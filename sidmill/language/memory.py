"""Estimates what training a causal model allocates, before its first step."""

import math
from dataclasses import dataclass

import torch
from accelerate.utils import send_to_device

from sidmill.language.network import LanguageNetwork
from sidmill.training.loop import Batch, Trainer

GB = 1e9
# A trained weight has a gradient and AdamW's two moments.
STATES_PER_WEIGHT = 3
SMALL_PROBE, LARGE_PROBE = 2, 6


def fixed_bytes(network: LanguageNetwork, shards: int, copies: int) -> float:
    """Return the bytes of the weights and of their optimizer's state, in one process."""
    weights = sum(parameter.nbytes for parameter in network.parameters())
    trained = sum(parameter.nbytes for parameter in network.parameters() if parameter.requires_grad)
    total = weights + (STATES_PER_WEIGHT + copies) * trained
    if shards == 1:
        # Processes that each hold everything exchange their gradients through a second copy.
        return total + trained * torch.distributed.is_initialized()
    of_layers = [sum(parameter.nbytes for parameter in layer.parameters()) for layer in network.layers]
    # All that lies outside the layers is whole for a pass, and so are two layers, each with its gradients.
    return total / shards + (weights - sum(of_layers) + 2 * max(of_layers)) * (1 + trained / weights)


@dataclass(frozen=True)
class PassCost:
    constant: float
    """The bytes that do not grow with the rows, such as weights in a second precision."""
    per_row: float

    def of(self, passes: int, rows: int) -> float:
        return self.constant + self.per_row * 2 * math.ceil(rows / passes / 2)

    def passes_within(self, room: float, rows: int) -> int:
        fitting = 2 * max(1, int((room - self.constant) / max(self.per_row, 1) / 2))
        return math.ceil(rows / fitting)


def pass_cost(network: LanguageNetwork, batch: Batch, trainer: Trainer) -> PassCost:
    """Run two small passes, and see how the tensors that they keep for the backward pass grow with the rows."""
    rows = max(len(task["input_ids"]) for task in batch.values())
    largest = max(batch, key=lambda name: batch[name]["input_ids"].numel())

    def peak(count: int) -> float:
        probe = {largest: {name: values[torch.arange(count) % len(values)] for name, values in batch[largest].items()}}
        return _peak_bytes(network, network.prepared(send_to_device(probe, trainer.device)), trainer)

    with torch.random.fork_rng([]):
        small, large = peak(SMALL_PROBE), peak(LARGE_PROBE)
    per_probed_row = max(large - small, 0) / (LARGE_PROBE - SMALL_PROBE)
    probed_rows = sum(task["input_ids"].numel() for task in batch.values()) / batch[largest]["input_ids"].shape[1]
    return PassCost(max(small - SMALL_PROBE * per_probed_row, 0), per_probed_row * probed_rows / rows)


def _peak_bytes(network: LanguageNetwork, batch: Batch, trainer: Trainer) -> float:
    layer, recomputes = network.layers[0], network.model.is_activation_checkpointing
    sizes: dict[int, int] = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        is_weight = isinstance(tensor if tensor._base is None else tensor._base, torch.nn.Parameter)
        if not is_weight:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    # One layer keeps its tensors, as each does in turn while it is recomputed.
    layer.gradient_checkpointing = False
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor), trainer.autocast():
        losses = network(**batch)
    layer.gradient_checkpointing = recomputes
    sum(losses.values()).backward()  # type: ignore[union-attr]
    network.zero_grad()
    # The backward pass starts with two tensors as large as the largest, which is the logits.
    return sum(sizes.values()) + 2 * max(sizes.values(), default=0)
