"""Plots as SVG images inside the page. In an image, no text can run or fetch anything."""

import base64
import io
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter

# This is Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#777777", "#000000"]
_STYLE: Any = {
    "axes.prop_cycle": cycler(linestyle=["-", "--"]) * cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 8.5,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "sidmill",
    "text.parse_math": False,
}
_NUMBERS = FuncFormatter(lambda value, _: f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}")

# A series maps each line's name to its points, which are a time in ISO 8601 and a value.
Series = Mapping[str, Sequence[tuple[str, float]]]


@mpl.rc_context(_STYLE)
def bars(title: str, values: Mapping[str, float]) -> Markup:
    axes = _axes(title)
    drawn = axes.barh(list(values), list(values.values()), color=COLOURS[0])
    axes.bar_label(drawn, [_NUMBERS(value) for value in values.values()], padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xticks([])
    axes.spines.bottom.set_visible(False)
    return _image(axes, title)


@mpl.rc_context(_STYLE)
def curves(title: str, x_label: str, lines: Mapping[str, Sequence[float]]) -> Markup:
    axes = _axes(title)
    for name, values in lines.items():
        axes.plot(range(1, len(values) + 1), values, label=name, marker=".")
    axes.set_xlabel(x_label)
    return _finished_lines(axes, title)


@mpl.rc_context(_STYLE)
def timeline(title: str, series: Series) -> Markup:
    """Plot lines over time. Plot bars instead if all the points have one time, and nothing if there are no points."""
    lines = {
        name: [(datetime.fromisoformat(at), value) for at, value in points] for name, points in series.items() if points
    }
    if not lines:
        return Markup()
    times = [at for points in lines.values() for at, _ in points]
    first, last = min(times), max(times)
    if first == last:
        return bars(title, {name: points[-1][1] for name, points in lines.items()})
    axes = _axes(f"{title}, over time")
    for name, points in lines.items():
        axes.plot(*zip(*sorted(points), strict=True), label=name, marker="o", markersize=3.5)
    margin = max((last - first) / 20, timedelta(minutes=30))
    axes.set_xlim(axes.convert_xunits(first - margin), axes.convert_xunits(last + margin))
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    return _finished_lines(axes, title)


def _axes(title: str) -> Axes:
    axes = Figure(figsize=(5.2, 2.6), layout="constrained").subplots()
    axes.set_title(title)
    return axes


def _finished_lines(axes: Axes, title: str) -> Markup:
    axes.set_ylim(0, 1.1 * axes.dataLim.ymax or 1)
    axes.yaxis.set_major_formatter(_NUMBERS)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=7.5)
    return _image(axes, title)


def _image(axes: Axes, title: str) -> Markup:
    svg = io.BytesIO()
    axes.get_figure(root=True).savefig(svg, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return Markup('<img alt="{}" src="data:image/svg+xml;base64,{}">').format(
        title, base64.b64encode(svg.getvalue()).decode()
    )
