"""What of a trace the models are shown: all of it, or summaries with tools that fetch the rest."""

from autojudge.context.fitting import Fitter
from autojudge.context.view import View

__all__ = ["Fitter", "View"]
