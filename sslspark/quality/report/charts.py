"""The report's charts, as SVG. They hold none of the user's text: names are set by the page, where any script works."""

import io

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sslspark.quality.coverage import Point
from sslspark.quality.report.findings import Map

ACCENT, MUTED, FAINT = "#2457a6", "#5b6470", "#d5d9df"
# The strong colours first, and the greys last, since grey also stands for every other class.
PALETTE = [
    to_hex(colormaps["tab20"](index)) for index in (0, 2, 4, 6, 8, 10, 12, 16, 18, 1, 3, 5, 7, 9, 11, 13, 17, 19)
]
PALETTE += ["#222222", "#7f7f7f"]


def coverage_chart(points: list[Point], marked: tuple[float, float] | None) -> bytes:
    """`marked` is a threshold and its coverage."""
    _, shares, _, accuracy, low, high = np.array(points).T
    axes = _axes(6.0, 3.6)
    axes.fill_between(shares, low, high, color=ACCENT, alpha=0.13, linewidth=0, label="95% interval")
    axes.plot(shares, accuracy, color=ACCENT, linewidth=2, marker="o" * (len(points) < 20), label="accuracy")
    if marked:
        axes.axvline(marked[1], color=MUTED, linestyle="--", linewidth=1, label=f"confidence {marked[0]:g}")
    floor = max(0, min(low[0], np.nanmin(accuracy)) - 0.08)
    axes.set(
        xlim=(0, 1.01), ylim=(floor, 1 + (1 - floor) / 40), xlabel="share of inferred rows kept, most confident first"
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0 if floor < 0.75 or axis is axes.xaxis else 1))
    axes.grid(color=FAINT, linewidth=0.6)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return _svg(axes)


def map_chart(sample: Map, shown: list[int], min_confidence: float) -> bytes:
    """`shown` are the classes that get a colour."""
    palette = dict(zip(shown, PALETTE, strict=False))
    colours = np.array([palette.get(winner, FAINT) for winner in sample.winners.tolist()])
    colours[sample.confidence < min_confidence] = FAINT
    axes = _axes(7.5, 5.2)
    (x, y), given = sample.points.T, sample.given
    axes.scatter(x[~given], y[~given], c=colours[~given], s=15, alpha=0.75, linewidths=0)
    axes.scatter(x[given], y[given], c=colours[given], s=30, marker="D", edgecolors="black", linewidths=0.7)
    axes.set_axis_off()
    return _svg(axes)


def errors_chart(truth: np.ndarray, prediction: np.ndarray, covered: np.ndarray) -> bytes:
    axes = _axes(6.0, 4.2)
    axes.axline((prediction[0], prediction[0]), slope=1, color=MUTED, linewidth=1)
    for rows, colour, name in ((covered, ACCENT, "in its interval"), (~covered, PALETTE[1], "outside it")):
        axes.scatter(prediction[rows], truth[rows], c=colour, s=14, alpha=0.6, linewidths=0, label=name)
    axes.set(xlabel="predicted", ylabel="true")
    axes.yaxis.label.set_color(MUTED)
    axes.grid(color=FAINT, linewidth=0.6)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return _svg(axes)


def calibration_chart(stated: np.ndarray, observed: np.ndarray, limits: np.ndarray) -> bytes:
    axes = _axes(6.0, 3.8)
    axes.plot([0, 1], [0, 1], color=MUTED, linewidth=1)
    axes.errorbar(stated, observed, np.abs(limits - observed), color=ACCENT, marker="o", linewidth=1.2)
    axes.set(xlabel="a tag's stated probability", ylabel="share of such tags that are right")
    axes.yaxis.label.set_color(MUTED)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid(color=FAINT, linewidth=0.6)
    return _svg(axes)


def _axes(width: float, height: float) -> Axes:
    # Without pyplot, a notebook neither shows the figure a second time nor keeps it alive.
    axes = Figure((width, height), layout="constrained").subplots()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, colors=MUTED)
    axes.xaxis.label.set_color(MUTED)
    return axes


def _svg(axes: Axes) -> bytes:
    figure, content = axes.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    with rc_context({"svg.hashsalt": "sslspark"}):  # the same run gives the same page
        figure.savefig(content, format="svg", transparent=True, metadata={"Date": None})
    return content.getvalue()
