"""How the integers of a SID are written as tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase

COLLISION_BASE = 100


@dataclass(frozen=True, kw_only=True)
class Spelling:
    """One token for each level, `a` onwards, then the collision code in base 100.

    Its last digit is a `z` token and any before that are `y` tokens, so 1234 is `<y-12><z-34>`. No bucket can
    overflow the vocabulary, and since every SID ends at its only `z`, none is a prefix of another.
    """

    levels: int
    codewords: int
    template: str = "<{level}-{code}>"

    def spell(self, codes: Sequence[int], collision_code: int) -> str:
        *of_levels, leading, last = self._tokens
        rest, digit = divmod(collision_code, COLLISION_BASE)
        suffix = last[digit]
        while rest:
            rest, digit = divmod(rest, COLLISION_BASE)
            suffix = leading[digit] + suffix
        return "".join(tokens[code] for tokens, code in zip(of_levels, codes, strict=True)) + suffix

    @property
    def vocabulary(self) -> list[str]:
        return [token for tokens in self._tokens for token in tokens]

    @cached_property
    def _tokens(self) -> list[list[str]]:
        sizes = dict.fromkeys(ascii_lowercase[: self.levels], self.codewords) | dict.fromkeys("yz", COLLISION_BASE)
        return [[self.template.format(level=level, code=code) for code in range(size)] for level, size in sizes.items()]
