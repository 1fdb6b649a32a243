"""Example roles, to pass to `PoolGenerator` as `examples`."""

from autojudge.prompts import Prompts

__all__ = ["examples_no_tools"]

examples_no_tools = Prompts.builtin().text("roles")
