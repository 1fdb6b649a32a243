"""What of a trace the models are shown: all of it, or summaries with tools that fetch the rest."""

from autojudge.context.fitting import in_window, view_of
from autojudge.context.view import View

__all__ = ["View", "in_window", "view_of"]
