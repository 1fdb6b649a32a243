"""Example roles, to pass to `PoolGenerator` as `examples`."""

from autojudge.prompts import prompt

__all__ = ["examples_no_tools"]

examples_no_tools = prompt("roles")
