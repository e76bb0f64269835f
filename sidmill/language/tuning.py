"""Fits the training of a causal model into a device, with LoRA, sharding, recomputation and smaller passes."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import torch
from accelerate.utils import gather
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, fully_shard, register_fsdp_forward_method
from torch.distributed.tensor import DTensor
from torch.utils.hooks import RemovableHandle

from sidmill.devices import device_type, free_bytes, release_freed_memory, resident_bytes
from sidmill.errors import InputError
from sidmill.kinds import BaseModelSettings
from sidmill.language.memory import GB, PassCost, fixed_bytes, pass_cost
from sidmill.language.network import LanguageNetwork
from sidmill.precision import fast_precision
from sidmill.training.loop import Batch, Passes, Trainer
from sidmill.training.stream import BATCHES_PER_POOL

# The allocator wastes some memory, and a later batch may have longer rows than the first ones.
USABLE_SHARE = 0.85
# Below this many rows in a pass, recomputing is quicker than more passes.
MIN_ROWS_WITHOUT_RECOMPUTING = 32

log = logging.getLogger("sidmill")


def weights_dtype(settings: BaseModelSettings) -> str:
    """Weights that stay frozen need no float32."""
    return fast_precision() if settings.lora_rank else "float32"


class Tuning:
    """It adds any adapters, checks that the weights fit, and puts them on the device. Make the optimizers after it."""

    def __init__(
        self,
        network: LanguageNetwork,
        settings: BaseModelSettings,
        trainer: Trainer,
        *,
        is_small: bool,
        copies: int = 0,
    ) -> None:
        """`copies` is how many further copies of the trained weights the network will keep."""
        if is_small and (settings.lora_rank or settings.fsdp):
            raise InputError("lora_rank and fsdp are for a pretrained model. Name one with --base-model.")
        self._network, self._settings, self._trainer = network, settings, trainer
        self._resident_before = resident_bytes()
        self._hooks: list[RemovableHandle] = []
        self._adapted = _with_lora(network, settings.lora_rank) if settings.lora_rank else None
        shards = trainer.place.processes if settings.fsdp else 1
        self._fixed = fixed_bytes(network, shards, copies)
        loaded = sum(parameter.nbytes for parameter in network.parameters()) * (device_type() == "cpu")
        self._budget = settings.memory_gb * GB if settings.memory_gb else USABLE_SHARE * (free_bytes() + loaded)
        if self._fixed > self._budget:
            raise self._too_large(self._fixed)
        if shards > 1:
            shard(network, shards)
        else:
            network.to(trainer.device)

    def passes(self, *stages: Iterator[Batch]) -> Passes:
        """Choose how a step is cut into passes, from the costliest of each stage's first batches."""
        settings, network = self._settings, self._network
        firsts = (batch for batches in stages for batch in islice(batches, BATCHES_PER_POOL))
        batch = max(firsts, key=lambda batch: sum(map(_tokens, batch.values())))
        rows = max(len(task["input_ids"]) for task in batch.values())
        for recomputes in (
            (False, True) if settings.gradient_checkpointing is None else [settings.gradient_checkpointing]
        ):
            cost = self._cost(batch, recomputes)
            count = self._agreed(settings.accumulation or cost.passes_within(self._budget - self._fixed, rows))
            if count == 1 or (not settings.accumulation and rows / count >= MIN_ROWS_WITHOUT_RECOMPUTING):
                break
            if settings.accumulation and self._agreed(self._fixed + cost.of(count, rows) > self._budget) == 0:
                break
        if self._agreed((needed := self._fixed + cost.of(count, rows)) > self._budget):
            raise self._too_large(needed)
        manner = f"{count} passes" if count > 1 else "one pass"
        log.info(
            f"train: about {needed / GB:.1f} GB of {self._budget / GB:.1f} usable, with {manner} for each step"
            + (" and gradient checkpointing" if recomputes else "")
        )
        self._trainer.first_figures |= {"estimated_gb": needed / GB, "passes": count}
        if device_type() == "cpu":
            release = partial(_release_past, self._resident_before + needed)
            self._hooks = [layer.register_forward_hook(release) for layer in network.layers]
        return lambda batch: network.passes(batch, count)

    def finish(self) -> None:
        """Leave one plain, whole model in the first process. Every process must call it."""
        for hook in self._hooks:
            hook.remove()
        if isinstance(self._network, FSDPModule):
            _gather(self._network, keeps=self._trainer.place.rank == 0)
        if self._adapted and self._trainer.place.rank == 0:
            self._network.model = self._adapted.merge_and_unload()

    def _cost(self, batch: Batch, recomputes: bool) -> PassCost:
        if recomputes:
            if not self._network.model.supports_gradient_checkpointing:
                raise InputError("This model has no gradient checkpointing. Set gradient_checkpointing=false.")
            self._network.model.activation_checkpointing_enable()
        return pass_cost(self._network.train(), batch, self._trainer)

    def _agreed(self, value: float) -> int:
        """Sharded processes wait for each other in every pass, so all take the highest value."""
        return int(gather(torch.tensor([float(value)], device=self._trainer.device)).max())

    def _too_large(self, needed: float) -> InputError:
        settings = self._settings
        remedies = {
            "set lora_rank=16": not settings.lora_rank,
            "set fsdp=true and run more processes under torchrun": not settings.fsdp,
            "run more processes": settings.fsdp,
            "leave out accumulation": settings.accumulation,
            "leave out gradient_checkpointing": settings.gradient_checkpointing is False,
            "take a smaller model": True,
        }
        return InputError(
            f"Training needs about {needed / GB:.1f} GB in each process, and {self._budget / GB:.1f} GB are usable. "
            f"In this trainer's settings, {', or '.join(text for text, applies in remedies.items() if applies)}."
        )


def shard(network: LanguageNetwork, processes: int) -> None:
    """Leave each process a share of every parameter. A layer is whole only while it runs."""
    mesh = init_device_mesh(device_type(), (processes,))
    for layer in network.layers:
        fully_shard(layer, mesh=mesh)
    fully_shard(network, mesh=mesh, reshard_after_forward=True)
    register_fsdp_forward_method(network, "call")


def _gather(network: nn.Module, *, keeps: bool) -> None:
    wholes: dict[nn.Parameter, nn.Parameter] = {}
    for module in network.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if isinstance(parameter, DTensor):
                if parameter not in wholes:
                    whole = parameter.full_tensor().detach()
                    wholes[parameter] = nn.Parameter(whole.cpu() if keeps else whole.new_zeros(0), requires_grad=False)
                setattr(module, name, wholes[parameter])
        # FSDP's hooks would put the shards back whenever the state is read.
        module._state_dict_pre_hooks.clear()


def _with_lora(network: LanguageNetwork, rank: int) -> Any:
    """Adapt every linear layer in place, and train the rows of the tokens that the base model lacked."""
    from peft import LoraConfig, get_peft_model

    model, names = network.model, {module: name for name, module in network.model.named_modules()}
    embeddings, head = model.get_input_embeddings(), model.get_output_embeddings()
    # peft lets a tied head follow the embeddings.
    ends: Sequence[nn.Module] = [embeddings] if head.weight is embeddings.weight else [embeddings, head]
    rows: Mapping[str, list[int]] = {names[end]: network.own_token_ids for end in ends if network.own_token_ids}
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        fan_in_fan_out=any(type(module).__name__ == "Conv1D" for module in names),
        trainable_token_indices=dict(rows) or None,
    )
    return get_peft_model(model, config)


def _release_past(limit: float, _layer: nn.Module, _inputs: object, output: Any) -> None:
    """Keep the process near the estimate after a layer's forward pass, and again before its backward pass."""

    def release(*_: object) -> None:
        if resident_bytes() > limit:
            release_freed_memory()

    release()
    if (hidden := output if isinstance(output, torch.Tensor) else output[0]).requires_grad:
        hidden.register_hook(release)


def _tokens(task: Mapping[str, torch.Tensor]) -> int:
    return task["input_ids"].numel()
