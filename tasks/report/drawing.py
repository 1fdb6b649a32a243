"""Draw a plot with matplotlib, as SVG that a page can hold inline.

matplotlib draws words as outlines in a font that lacks many scripts. So it is given only numbers and
our own words, and a user's text stays in the templates, where it is escaped and remains text.
"""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator

from autojudge.plumbing.text import digest, one_line
from autojudge_tasks.run.wording import plain

# style.css finds shapes by these colours, to give them those of a dark page. Shape tells them apart too.
INK, QUIET, GRID, CARD = "#1c1e23", "#5f636c", "#e2e2dd", "#ffffff"
ACCENT, BAND, TRIVIAL = "#3352c4", "#b5c3f2", "#c2610c"
WIDTH, HEIGHT = 440, 260  # in the SVG's units, which are matplotlib's points
_WORDS: dict[str, Any] = {"fontsize": 12, "parse_math": False, "usetex": False}
_BESIDE: dict[str, Any] = {"textcoords": "offset points", **_WORDS}
_CROWD = 16  # With more points than this, dots are small, and only the joined and ringed ones have a label.
_LINK = "{http://www.w3.org/1999/xlink}href"


@dataclass(frozen=True)
class Point:
    """One figure, with its interval, at a place on the horizontal axis."""

    x: float
    y: float
    low: float | None
    high: float | None
    tooltip: str
    label: str = ""
    hollow: bool = False
    ringed: bool = False


@dataclass(frozen=True, kw_only=True)
class Plot:
    """Points, a line through some of them, and named horizontal levels."""

    title: str
    x_title: str
    points: Sequence[Point]
    line: Sequence[Point]
    levels: Mapping[str, float | None]
    percent: bool  # whether the figures are fractions
    steps: bool = False  # whether the line keeps each point's height until the next
    log: bool = False
    dollars: bool = False
    x_names: Mapping[int, str] = field(default_factory=dict)  # for an axis of positions, not amounts

    @cached_property
    def svg(self) -> Markup:
        """Return the plot without its title, the same for the same figures."""
        file = io.BytesIO()
        self.figure().savefig(file, format="svg")
        root = _inline(ElementTree.fromstring(file.getvalue()), prefix=f"p{digest(repr(self))[:8]}")
        root.attrib = {"viewBox": f"0 0 {WIDTH} {HEIGHT}", "role": "img", "stroke-linejoin": "round"}
        root.set("aria-label", plain(f"{self.title}, against: {self.x_title}"))
        for hollow in (False, True):
            dots = root.findall(f".//g[@class='{_dot_class(hollow)}']//use")
            for dot, point in zip(dots, self._dots(hollow), strict=True):
                ElementTree.SubElement(dot, "title").text = plain(point.tooltip)
        return Markup(ElementTree.tostring(root, encoding="unicode"))

    def figure(self) -> Figure:
        """Return the plot as a matplotlib figure. Each kind of mark has a `gid`, its class in the SVG."""
        figure = Figure(figsize=(WIDTH / 72, HEIGHT / 72), dpi=72, frameon=False)
        axes = figure.add_axes((0.13, 0.19, 0.81, 0.72), frameon=False)
        self._draw_marks(axes)
        self._draw_axes(axes)
        self._draw_labels(axes)
        for text in figure.findobj(Text):
            text.set(**_WORDS)
        return figure

    def _dots(self, hollow: bool) -> list[Point]:
        return [point for point in self.points if point.hollow == hollow]

    def _draw_marks(self, axes: Axes) -> None:
        def plot(points: Sequence[Point], kind: str, **style: Any) -> None:
            axes.plot([p.x for p in points], [p.y for p in points], gid=kind, clip_on=False, **style)

        for name, level in self.levels.items():
            if level is not None:
                colour, side, x = (TRIVIAL, "right", 1) if name == "trivial" else (QUIET, "left", 0)
                axes.axhline(level, color=colour, linestyle="--", gid=f"level {name}")
                place = axes.get_yaxis_transform()
                axes.annotate(name, (x, level), (0, 4), place, **_BESIDE, ha=side, color=colour)
        if bars := [(p.x, p.low, p.high) for p in self.points if p.low is not None]:
            axes.vlines(*zip(*bars, strict=True), color=BAND, linewidth=3, gid="interval")
        plot(self.line, "joined", color=ACCENT, drawstyle="steps-post" if self.steps else "default")
        circles = {"linestyle": "", "marker": "o", "markeredgewidth": 1.5}
        plot([p for p in self.points if p.ringed], "ring", color=INK, mfc="none", markersize=17, **circles)
        size = 8 if len(self.points) <= _CROWD else 5
        for hollow, face in ((True, CARD), (False, ACCENT)):
            plot(self._dots(hollow), _dot_class(hollow), color=ACCENT, mfc=face, markersize=size, **circles)

    def _draw_axes(self, axes: Axes) -> None:
        if self.x_names:
            axes.set_xticks(list(self.x_names), list(self.x_names.values()))
            margin = max(0.5, 0.08 * max(self.x_names))  # for the first and the last name
            axes.set_xlim(-margin, max(self.x_names) + margin)
        else:
            if self.log:
                axes.set_xscale("log")
                # Whole powers of ten, so that at least two ticks give the scale.
                least, most = (math.log10(end(point.x for point in self.points)) for end in (min, max))
                axes.set_xlim(0.9 * 10 ** math.floor(least), 1.1 * 10 ** math.ceil(most))
                axes.xaxis.set_major_locator(LogLocator(numticks=5))
            else:
                axes.set_xlim(0, 1.08 * max((point.x for point in self.points), default=0) or 1)
                axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axes.xaxis.set_major_formatter(_dollars if self.dollars else _amount)
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(_percent if self.percent else _amount)
        axes.minorticks_off()
        axes.grid(color=GRID)
        axes.set_axisbelow(True)
        axes.tick_params(length=0, pad=6, labelcolor=QUIET)
        axes.set_xlabel(self.x_title, color=QUIET)

    def _draw_labels(self, axes: Axes) -> None:
        """Label the points. A label that would cover an earlier one is added to its end."""
        axes.autoscale_view()
        labels: list[Text] = []
        notable = [point for point in self.points if point.ringed or point in self.line]
        for point in (p for p in (notable if len(self.points) > _CROWD else self.points) if p.label):
            label = axes.annotate(point.label, (point.x, point.y), (4, 9), **_BESIDE, color=INK, gid="label")
            box = label.get_window_extent().padded(1)
            if earlier := next((one for one in labels if box.overlaps(one.get_window_extent())), None):
                earlier.set_text(one_line(f"{earlier.get_text()}, {point.label}", 16))
                label.remove()
            else:
                labels.append(label)


def _dot_class(hollow: bool) -> str:
    return "dot hollow" if hollow else "dot"


def _amount(amount: float, position: float) -> str:
    return f"{amount:g}" if amount < 1000 else EngFormatter(sep="")(amount)


def _percent(fraction: float, position: float) -> str:
    return f"{round(100 * fraction, 6):g}%"


def _dollars(amount: float, position: float) -> str:
    return f"${amount:,.9f}".rstrip("0").rstrip(".")


def _inline(root: ElementTree.Element, prefix: str) -> ElementTree.Element:
    """Return matplotlib's SVG without styles, which our pages' policy forbids, and without random ids."""
    root[:] = [part for part in root if part.find("{*}style") is None and not part.tag.endswith("metadata")]
    defined = (shape.get("id") for shape in root.iterfind(".//{*}defs/*"))
    ids = {old: f"{prefix}-{number}" for number, old in enumerate(defined)}
    for shape in root.iter():
        shape.tag = shape.tag.partition("}")[2]
        for rule in filter(None, shape.attrib.pop("style", "").split("; ")):
            shape.set(*rule.split(": "))
        if name := shape.attrib.pop("id", None):
            shape.attrib |= {"id": ids[name]} if name in ids else {"class": name}
        if link := shape.attrib.pop(_LINK, None):
            shape.set("href", f"#{ids[link.removeprefix('#')]}")
        if clip := shape.get("clip-path"):
            shape.set("clip-path", f"url(#{ids[clip.removeprefix('url(#').removesuffix(')')]})")
    return root
