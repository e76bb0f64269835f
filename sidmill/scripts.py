"""The scripts that put no spaces between words, in which a pair of characters stands in for a word."""

# The contents of a character class of the `regex` module. The long-vowel mark belongs to no script of its own.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


def character_pairs(run: str) -> list[str]:
    """Return the overlapping pairs of a run of such characters. A lone character stands for itself."""
    return [run[at : at + 2] for at in range(max(1, len(run) - 1))]
