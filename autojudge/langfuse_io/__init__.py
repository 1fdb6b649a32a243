"""Langfuse works both ways: traces to judge come from it, and verdicts go to it.

The `langfuse` package is optional, and is imported only once there are keys.
"""

from autojudge.langfuse_io.exporter import Exporter
from autojudge.langfuse_io.fetch import fetch_traces
from autojudge.langfuse_io.judged import JudgedCall, JudgedFinding, JudgedTrace

__all__ = ["Exporter", "JudgedCall", "JudgedFinding", "JudgedTrace", "fetch_traces"]
