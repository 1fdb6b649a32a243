"""Judging in rounds: a pass queues what the ledger lacks, batches answer it, and the next pass replays."""

from autojudge.gateway.batches.rounds import Rounds

__all__ = ["Rounds"]
