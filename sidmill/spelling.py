"""Writes the integers of a SID as tokens."""

from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase

import numpy as np

COLLISION_BASE = 100


@dataclass(frozen=True, kw_only=True)
class Spelling:
    """The spelling of a SID: one token for each level, from `a` onwards, and then the collision code in base 100.

    The collision code's last digit is a `z` token and any before that are `y` tokens, so 1234 is `<y-12><z-34>`. No
    bucket can overflow the vocabulary, and since every SID ends at its only `z`, none is a prefix of another.
    """

    levels: int
    codewords: int
    template: str = "<{level}-{code}>"

    def token_positions(self, codes: np.ndarray, collision_codes: np.ndarray) -> np.ndarray:
        """Return each SID's tokens as positions in `vocabulary`, `[SIDs, longest]`, padded with -1."""
        leading = self.levels * self.codewords
        digits = np.ones(len(codes), np.int8)
        while (is_longer := collision_codes >= COLLISION_BASE ** int(digits.max(initial=1))).any():
            digits += is_longer
        positions = np.full(
            (len(codes), self.levels + int(digits.max(initial=1))), -1, np.min_scalar_type(-len(self.vocabulary))
        )
        for level in range(self.levels):
            positions[:, level] = codes[:, level] + level * self.codewords
        for place in range(positions.shape[1] - self.levels):
            rows = np.flatnonzero(digits > place)
            digit = collision_codes[rows] // COLLISION_BASE**place % COLLISION_BASE
            positions[rows, self.levels - 1 - place + digits[rows]] = leading + digit + (0 if place else COLLISION_BASE)
        return positions

    def positions_in(self, sid: str) -> list[int]:
        """Return a spelled SID's tokens as positions in `vocabulary`."""
        return list(map(self._positions.__getitem__, sid[1:-1].split("><")))

    def token_list(self) -> bytes:
        """Return the content of tokens.txt."""
        return "".join(f"{token}\n" for token in self.vocabulary).encode()

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {token[1:-1]: position for position, token in enumerate(self.vocabulary)}

    @property
    def vocabulary(self) -> list[str]:
        return [token for tokens in self._tokens for token in tokens]

    @cached_property
    def _tokens(self) -> list[list[str]]:
        sizes = dict.fromkeys(ascii_lowercase[: self.levels], self.codewords) | dict.fromkeys("yz", COLLISION_BASE)
        return [[self.template.format(level=level, code=code) for code in range(size)] for level, size in sizes.items()]
