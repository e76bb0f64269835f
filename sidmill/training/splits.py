"""Exports and models record how their queries were split, so that no model is scored on what it trained on."""

import logging
from collections.abc import Iterable

from sidmill.errors import InputError
from sidmill.prompts import split_of
from sidmill.training.folders import Folder

log = logging.getLogger("sidmill")


def held_out_shares(*sources: Folder | None) -> dict[str, float] | None:
    """Return the split of a model that learns from these exports and earlier models, or None if none records one.

    Held-out queries are those with the lowest hashes, so the smallest shares are those that all sources held out.
    """
    splits = [source.manifest["split"] for source in sources if source and source.manifest.get("split")]
    return min(splits, key=lambda shares: sum(shares.values()), default=None)


def refuse_trained_queries(model: Folder, queries: Iterable[str]) -> None:
    if not (shares := held_out_shares(model)):
        log.warning(f"Warning: {model.path} does not record its split, so it may have trained on these queries.")
    elif trained := sorted({query for query in queries if split_of(query, **shares) == "train"}):
        raise InputError(
            f"{model.path} trained on the split that {len(trained):,} of these queries are in, such as {trained[0]!r}, "
            f"since it had training.test_share={shares['test_share']} and "
            f"training.validation_share={shares['validation_share']}. Export with those shares, or train it again."
        )
