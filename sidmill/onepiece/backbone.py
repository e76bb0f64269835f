"""A bidirectional pre-norm Transformer with block-wise reasoning."""

import math

import torch
from torch import nn

from sidmill.onepiece.tokens import INITIAL_SCALE, Tokens

HEAD_WIDTH = 32
KeysAndValues = tuple[torch.Tensor, torch.Tensor]


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self._heads = width // math.gcd(width, HEAD_WIDTH)
        self.attention_norm, self.inputs, self.output = (
            nn.LayerNorm(width),
            nn.Linear(width, 3 * width),
            nn.Linear(width, width),
        )
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(
        self, hidden: torch.Tensor, sees: torch.Tensor, past: KeysAndValues | None, outputs: int
    ) -> tuple[torch.Tensor, KeysAndValues]:
        """Return the outputs of the last `outputs` tokens of `hidden`, and the keys and values of all tokens.

        The tokens also attend to `past`. The mask `sees` is `[rows, new tokens, all tokens]`.
        """
        queries, keys, values = (
            self.inputs(self.attention_norm(hidden)).unflatten(-1, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        )
        if past:
            keys, values = torch.cat([past[0], keys], dim=2), torch.cat([past[1], values], dim=2)
        scores = queries[:, :, -outputs:] @ keys.transpose(2, 3) / math.sqrt(keys.shape[-1])
        attended = scores.masked_fill(~sees[:, None, -outputs:], -torch.inf).softmax(-1) @ values
        hidden = hidden[:, -outputs:] + self.output(attended.transpose(1, 2).flatten(2))
        return hidden + self.feed_forward(hidden), (keys, values)


class Backbone(nn.Module):
    def __init__(self, *, layers: int, width: int, steps: int, keeps_block_apart: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(width) for _ in range(layers))
        self.step_positions = nn.Parameter(INITIAL_SCALE * torch.randn(steps, width))
        self._keeps_block_apart = keeps_block_apart

    def forward(self, tokens: Tokens, block_size: int, *, uses_cache: bool = True) -> list[torch.Tensor]:
        """Return the encoder's last `block_size` outputs, then each reasoning step's: `[rows, block_size, width]`."""
        sees = self._mask(tokens.is_real, block_size)
        sequence = tokens.vectors
        block, cache = self._pass(sequence, sees, [None] * len(self.layers), block_size)
        blocks = [block]
        for position in self.step_positions:
            block = block + position
            if uses_cache:
                block, cache = self._pass(block, sees, cache, block_size)
            else:
                sequence = torch.cat([sequence, block], dim=1)
                block, _ = self._pass(sequence, sees, [None] * len(self.layers), block_size)
            blocks.append(block)
        return blocks

    def _pass(
        self, hidden: torch.Tensor, sees: torch.Tensor, cache: list[KeysAndValues | None], block_size: int
    ) -> tuple[torch.Tensor, list[KeysAndValues | None]]:
        known = cache[0][0].shape[2] if cache[0] else 0
        sees = sees[:, known : known + hidden.shape[1], : known + hidden.shape[1]]
        updated = []
        for layer, past in zip(self.layers, cache, strict=True):
            # Of the last layer's outputs, only the block's are ever read.
            hidden, present = layer(hidden, sees, past, block_size if layer is self.layers[-1] else hidden.shape[1])
            updated.append(present)
        return hidden, updated

    def _mask(self, is_real: torch.Tensor, block_size: int) -> torch.Tensor:
        """Return the attention mask over the base tokens and all blocks.

        No token sees a later block, which is what makes the cache exact.
        """
        steps, base, device = len(self.step_positions), is_real.shape[1], is_real.device
        after_context = torch.arange(base + steps * block_size, device=device) - (base - block_size)
        step = (after_context // block_size).clamp(min=0)
        sees = step[None] <= step[:, None]
        if self._keeps_block_apart:
            member = torch.where(after_context < 0, -1, after_context % block_size)
            sees &= (member[None] < 0) | (member[None] == member[:, None])
        return sees & torch.cat([is_real, is_real[:, -block_size:].repeat(1, steps)], dim=1)[:, None]
