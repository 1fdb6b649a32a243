"""Verdicts go to Langfuse from a thread of their own, so that an outage neither fails nor stalls a run."""

import threading
import time
from collections import defaultdict
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Self

from autojudge.errors import AutoJudgeError
from autojudge.importers.values import Json, moment, word
from autojudge.langfuse_io.connect import KEYS, connect
from autojudge.langfuse_io.judged import JudgedTrace
from autojudge.plumbing.environment import variable

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

    from autojudge.langfuse_io.server import Server

_BATCH = 100
# A batch takes two requests, and the cloud allows as few as 30 a minute. So a batch waits to fill.
_FILL_SECONDS = 6
_BACKLOG = 10_000


class Exporter:
    """Takes judged traces at once, and sends them in batches."""

    def __init__(self, server: "Server") -> None:
        self._server = server
        self._queue: SimpleQueue[JudgedTrace | None] = SimpleQueue()
        self._given = self._delivered = 0
        self._problem = ""
        # A daemon, so that a request to a silent host does not hold up the process's exit.
        self._thread = threading.Thread(target=self._work, name="langfuse-export", daemon=True)
        self._thread.start()

    @classmethod
    def from_env(cls) -> Self | None:
        """Return an exporter, or None without keys or with LANGFUSE_TRACING_ENABLED=false."""
        if not any(map(variable, KEYS)) or (variable("LANGFUSE_TRACING_ENABLED") or "").lower() == "false":
            return None
        return cls(connect(timeout=10))

    def export(self, judged: JudgedTrace) -> None:
        """Queue a trace, without blocking or raising. A pending one is left to the run that finishes it."""
        if judged.status != "pending":
            self._given += 1
            if self._queue.qsize() < _BACKLOG:
                self._queue.put(judged)

    def close(self, *, seconds: float = 5) -> str | None:
        """Send what is left, and return a warning if something was not delivered.

        It waits as long as Langfuse takes scores or asks for a pause, and `seconds` more.
        """
        self._queue.put(None)
        closed = time.monotonic()
        while self._thread.is_alive():
            if (left := max(closed, self._server.active_until) + seconds - time.monotonic()) <= 0:
                break
            self._thread.join(left)
        if not (missing := self._given - self._delivered):
            return None
        problem = self._problem or f"Langfuse at {self._server.address} did not answer in time"
        return f"{missing} of {self._given} traces were not fully exported: {problem}; run again to send them"

    def _work(self) -> None:
        with closing(self._server):
            closed = False
            while not closed:
                taken = [self._queue.get()]
                full_by = time.monotonic() + _FILL_SECONDS
                with suppress(Empty):
                    while len(taken) < _BATCH and taken[-1] is not None:
                        taken.append(self._queue.get(timeout=max(full_by - time.monotonic(), 0)))
                closed = taken[-1] is None
                try:
                    self._send([judged for judged in taken if judged])
                except Exception as error:
                    self._note(error)

    def _note(self, error: Exception) -> None:
        # Only our own messages are known to hold no key.
        self._problem = str(error) if isinstance(error, AutoJudgeError) else type(error).__name__

    def _send(self, batch: list[JudgedTrace]) -> None:
        """Send what Langfuse lacks of a batch.

        It would keep both copies of an observation sent twice, and may do so with a score sent on two days.
        """
        from autojudge.langfuse_io.payload import Payload, trace_id_of  # noqa: PLC0415 (an optional extra)

        if not batch:
            return
        try:
            stored = self._stored([trace_id_of(judged) for judged in batch])
        except AutoJudgeError as error:
            self._note(error)
            # Calls that were just paid for cannot be there yet, and no later run would count them.
            batch = [judged for judged in batch if any(not call.replayed for call in judged.calls)]
            stored = defaultdict(dict)
        spans: list[ReadableSpan] = []
        scores: list[Json] = []
        perhaps_sent: list[Json] = []
        ready = 0
        for judged in batch:
            known = stored[trace_id_of(judged)]
            try:
                new = {key: span for key, span in Payload(judged).spans().items() if key not in known}
                starts = {key: span.start_time or 0 for key, span in new.items()}
                own = Payload(judged).scores(min((known or starts).values()))
            except (ValueError, TypeError, OverflowError) as error:
                self._note(error)
                continue
            (perhaps_sent if known else scores).extend(own)
            known |= starts
            spans += new.values()
            ready += 1
        self._server.send_spans(spans)
        self._server.send_scores(scores + self._server.lacking_scores(perhaps_sent))
        self._delivered += ready

    def _stored(self, trace_ids: list[str]) -> defaultdict[str, dict[str, int]]:
        """Return the start of each observation that the server has, by trace and id."""
        stored: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for row in self._server.stored_observations(trace_ids):
            stored[word(row, "traceId")][word(row, "id")] = int(moment(row.get("startTime")) or 0)
        return stored
