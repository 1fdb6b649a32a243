"""Sending verdicts to Langfuse from a thread of its own, so that an outage neither fails nor stalls a run."""

import threading
from collections import defaultdict
from contextlib import closing
from queue import SimpleQueue
from typing import TYPE_CHECKING, Self

from autojudge.errors import AutoJudgeError
from autojudge.importers.values import moment, word
from autojudge.langfuse_io.connect import KEYS, connect
from autojudge.langfuse_io.judged import JudgedTrace
from autojudge.plumbing.environment import variable

if TYPE_CHECKING:
    from autojudge.langfuse_io.server import Server

_BATCH = 40
_BACKLOG = 10_000


class Exporter:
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
        """None without keys, or with LANGFUSE_TRACING_ENABLED=false."""
        if not any(map(variable, KEYS)) or (variable("LANGFUSE_TRACING_ENABLED") or "").lower() == "false":
            return None
        return cls(connect(timeout=10))

    def export(self, judged: JudgedTrace) -> None:
        """Never blocks or raises. A trace that is still pending is left for the run that finishes it."""
        if judged.status != "pending":
            self._given += 1
            if self._queue.qsize() < _BACKLOG:
                self._queue.put(judged)

    def close(self, *, seconds: float = 5) -> str | None:
        """Wait up to `seconds` for what is left. Returns a warning if something was not delivered."""
        self._queue.put(None)
        self._thread.join(seconds)
        if not (missing := self._given - self._delivered):
            return None
        problem = self._problem or f"Langfuse at {self._server.address} did not answer in time"
        return f"{missing} of {self._given} traces were not fully exported: {problem}; run again to send them"

    def _work(self) -> None:
        with closing(self._server):
            closed = False
            while not closed:
                taken = [self._queue.get()]
                while len(taken) < _BATCH and not self._queue.empty():
                    taken.append(self._queue.get())
                closed = None in taken
                try:
                    self._send([judged for judged in taken if judged])
                except Exception as error:
                    self._note(error)

    def _note(self, error: Exception) -> None:
        # Only our own messages are known to hold no key.
        self._problem = str(error) if isinstance(error, AutoJudgeError) else type(error).__name__

    def _send(self, batch: list[JudgedTrace]) -> None:
        """Langfuse keeps both copies of an observation that is sent twice, so first ask what it has."""
        from autojudge.langfuse_io.payload import Payload, encode, trace_id_of

        if not batch:
            return
        try:
            stored = self._stored([trace_id_of(judged) for judged in batch])
        except AutoJudgeError as error:
            self._note(error)
            # Calls that were just paid for cannot be there yet, and no later run would count them.
            batch = [judged for judged in batch if any(not call.replayed for call in judged.calls)]
            stored = defaultdict(dict)
        spans, scores, ready = [], [], 0
        for judged in batch:
            known = stored[trace_id_of(judged)]
            try:
                new = [span for span in Payload(judged).spans() if span.span_id.hex() not in known]
                first_start = min(known.values()) if known else new[0].start_time_unix_nano
                scores += Payload(judged).scores(first_start)
            except (ValueError, TypeError, OverflowError) as error:
                self._note(error)
                continue
            known |= {span.span_id.hex(): span.start_time_unix_nano for span in new}
            spans += new
            ready += 1
        if spans:
            self._server.send_spans(encode(spans))
        self._server.send_scores(scores)
        self._delivered += ready

    def _stored(self, trace_ids: list[str]) -> defaultdict[str, dict[str, int]]:
        """The start of each observation that the server has, by trace and id."""
        stored: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for row in self._server.observations_in(trace_ids):
            stored[word(row, "traceId")][word(row, "id")] = int(moment(row.get("startTime")) or 0)
        return stored
