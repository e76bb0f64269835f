"""Times a constrained decoding step against transformers' `prefix_allowed_tokens_fn`."""

import timeit
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import torch
from transformers import PrefixConstrainedLogitsProcessor

from benchmarks.speed.timing import Bench, Figures, call, show
from conf.settings import Settings
from sidmill.language.beam import BeamSearch, Hypotheses
from sidmill.language.trie import ROOT, Trie
from sidmill.spelling import Spelling

SIDS = 1_000_000
BEAMS = 100
SPELLING = Spelling(levels=5, codewords=32)


def measure(bench: Bench) -> None:
    found = bench.medians("decode", partial(call, time_steps, SIDS, Settings().retriever.vocabulary))
    method = (
        f"{found['seconds'] * 1e3:.3f} ms against {found['peer_seconds'] * 1e3:.3f} ms for the mean step with {BEAMS} "
        f"beams, median of {found['runs']}; at the worst level {found['worst']:.1f} times as fast"
    )
    show("A decoding step, times as fast", found["peer_seconds"] / found["seconds"], method, at_least=10)


def time_steps(count: int, text_tokens: int) -> Figures:
    """Time the step from the next token's log-probabilities to the next beams, at each level with a full beam."""
    rng = np.random.default_rng(0)
    codes = pd.DataFrame(rng.integers(SPELLING.codewords, size=(count, SPELLING.levels)))
    sids = SPELLING.token_positions(codes.to_numpy(), codes.groupby(list(codes.columns)).cumcount().to_numpy())
    trie, following = Trie.build(sids), defaultdict(set)
    for sid in sids.tolist():
        for depth, token in enumerate(sid):
            following[tuple(sid[:depth])].add(token)
    allowed = {prefix: list(tokens) for prefix, tokens in following.items()}

    def peer_step(paths: torch.Tensor, scores: torch.Tensor, log_probs: torch.Tensor) -> torch.Tensor:
        constrained = PrefixConstrainedLogitsProcessor(lambda _, ids: allowed[tuple(ids.tolist())], BEAMS)
        return (constrained(paths, log_probs) + scores[:, None]).view(-1).topk(BEAMS).values

    search, paths, times = BeamSearch(trie, BEAMS), np.zeros((1, 0), np.int64), []
    live = Hypotheses.starting_at(np.array([ROOT]), np.zeros(1, int))
    finished = live.take(np.zeros(0, int))
    for _ in range(sids.shape[1]):
        # The text tokens come after the SIDs'. `generate` masks them, and our output head never scores them.
        log_probs = torch.tensor(rng.normal(size=(len(live.nodes), len(SPELLING.vocabulary) + text_tokens))).float()
        step = partial(search.step, finished, live, log_probs[:, : len(SPELLING.vocabulary)].contiguous())
        if len(live.nodes) == BEAMS:
            peer = partial(peer_step, torch.from_numpy(paths), torch.from_numpy(live.scores), log_probs)
            np.testing.assert_array_equal(Hypotheses.followed_by(*step()).scores, peer().numpy())
            times.append((_seconds(step), _seconds(peer)))
        finished, live = step()
        paths = np.column_stack([paths[live.slots], trie.token[live.nodes]])
        live = live._replace(slots=np.arange(len(paths)))
    ours, peers = np.array(times).T
    return {"seconds": ours.mean(), "peer_seconds": peers.mean(), "worst": (peers / ours).min()}


def _seconds(step: Callable[[], object]) -> float:
    return float(np.median(timeit.repeat(step, number=1, repeat=200)))
