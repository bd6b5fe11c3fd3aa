"""Charts as inline SVG. Their text stays text, so the browser's fonts draw it, in any script."""

import io

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter
from numpy.typing import NDArray

COLOURS = ("#2563a8", "#c2571a")
LIMIT_COLOUR = "#555555"
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "dragoman",  # without it, ids are random and pages are not reproducible
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
HISTOGRAM_BIN_COUNT = 60
MARKER_POINT_LIMIT = 30  # a curve with at least this many points has no markers


def create_axes(x_label: str, y_label: str) -> Axes:
    figure = Figure(figsize=(5, 3.3))
    figure.subplots_adjust(left=0.17, right=0.94, bottom=0.16, top=0.86)
    return figure.add_subplot(xlabel=x_label, ylabel=y_label)


def render_svg(axes: Axes) -> str:
    """Return the figure as an <svg> element, without the XML prologue."""
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.12g}"))
    axes.minorticks_off()
    buffer = io.StringIO()
    omitted_metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    axes.figure.savefig(buffer, format="svg", metadata=omitted_metadata)  # type: ignore[union-attr]
    return "<svg" + buffer.getvalue().partition("<svg")[2]


@matplotlib.rc_context(STYLE)  # type: ignore[arg-type]
def plot_zipf(frequencies: list[int], colour: str) -> str:
    """Plot word frequencies, highest first, against their ranks."""
    axes = create_axes("rank of the word", "occurrences")
    frequencies = frequencies or [1]
    ranks = np.unique(np.geomspace(1, len(frequencies), 300).round().astype(int))
    axes.loglog(ranks, np.array(frequencies)[ranks - 1], color=colour, linewidth=2, label="this corpus")
    axes.loglog(ranks, frequencies[0] / ranks, ":", color=LIMIT_COLOUR, label="Zipf's law")
    axes.set_ylim(bottom=0.8)
    axes.legend(frameon=False)
    return render_svg(axes)


@matplotlib.rc_context(STYLE)  # type: ignore[arg-type]
def plot_lengths(length_counts: NDArray[np.int64], limits: dict[str, int], colour: str) -> str:
    """Plot a histogram of sentence lengths, on a log scale so that the tail shows, with a line at each limit."""
    axes = create_axes("characters in the sentence", "sentences")
    x_max = max(len(length_counts), min(limits.values(), default=0)) * 1.15
    bin_width = int(x_max // HISTOGRAM_BIN_COUNT) + 1
    bin_edges = np.arange(0, x_max + bin_width, bin_width).tolist()
    lengths = np.arange(len(length_counts))
    axes.hist(lengths, bin_edges, weights=length_counts, color=colour, histtype="stepfilled", log=True)
    for (name, limit), line_style in zip(limits.items(), ("--", ":"), strict=False):
        suffix = "" if limit <= x_max else " (off the chart)"
        axes.axvline(limit, color=LIMIT_COLOUR, linestyle=line_style, label=f"{name}: {limit:,}{suffix}")
    axes.set(xlim=(0, x_max), ylim=(0.8, None))
    if limits:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), frameon=False, fontsize=9)
    return render_svg(axes)


@matplotlib.rc_context(STYLE)  # type: ignore[arg-type]
def plot_curve(points: list[dict[str, float]], key: str, label: str, colour: str) -> str:
    """Plot each point's `key` against its step."""
    axes = create_axes("step", label)
    steps = [point["step"] for point in points]
    values = [point[key] for point in points]
    axes.plot(steps, values, color=colour, linewidth=2, marker="o" if len(points) < MARKER_POINT_LIMIT else None)
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.grid(axis="y", alpha=0.3)
    return render_svg(axes)
