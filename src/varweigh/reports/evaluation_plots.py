"""ROC, precision-recall and calibration plots, as image files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

IMAGE_FORMATS = ("png", "svg", "pdf")
# The Okabe-Ito palette, which is colour-blind safe.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933")
_BIN_COUNT = 10


@dataclass(frozen=True)
class Curve:
    """A ROC or precision-recall curve, with the area under it."""

    name: str
    kind: str
    """method, single score or chance."""
    x: NDArray[Any]
    y: NDArray[Any]
    area: float


def plot_roc(curves: Sequence[Curve], stream: BinaryIO, format: str = "png") -> None:
    figure, axes = _create_square_figure("ROC curves", "False positive rate", "Sensitivity")
    _draw_curves(axes, curves, "AUROC", "default")
    figure.savefig(stream, format=format, bbox_inches="tight")


def plot_precision_recall(curves: Sequence[Curve], stream: BinaryIO, format: str = "png") -> None:
    figure, axes = _create_square_figure(
        "Precision and recall", "Recall (sensitivity)", "Precision"
    )
    # Draw steps, because precision does not change linearly between two thresholds.
    _draw_curves(axes, curves, "AUPRC", "steps-pre")
    figure.savefig(stream, format=format, bbox_inches="tight")


def plot_calibration(rows: pl.DataFrame, stream: BinaryIO, format: str = "png") -> None:
    """Plot the positive fraction per probability bin. `rows` has `probability label`."""
    figure, axes = _create_square_figure(
        "Calibration on unseen chromosomes", "Predicted probability", "Observed share of positives"
    )
    bin_index = (pl.col("probability") * _BIN_COUNT).floor().clip(0, _BIN_COUNT - 1).alias("bin")
    bins = rows.group_by(bin_index).agg(pl.mean("probability", "label"), pl.len()).sort("bin")
    predicted, observed, counts = (
        bins[name].to_numpy() for name in ("probability", "label", "len")
    )
    low, high = _compute_wilson_interval(observed, counts)
    axes.plot((0, 1), (0, 1), color="grey", linestyle=":", label="perfect")
    axes.errorbar(
        predicted,
        observed,
        np.clip([observed - low, high - observed], 0, None),
        marker="o",
        color=_COLORS[0],
        capsize=3,
        label="observed, with 95% interval and count",
    )
    for x, y, count in zip(predicted, observed, counts, strict=True):
        is_near_right_edge = x > 0.9
        axes.annotate(
            f"{count:,}",
            (x, y),
            (-8, 2) if is_near_right_edge else (8, -8),
            textcoords="offset points",
            fontsize=8,
            ha="right" if is_near_right_edge else "left",
        )
    axes.legend(loc="upper left", frameon=False)
    figure.savefig(stream, format=format, bbox_inches="tight")


def _compute_wilson_interval(
    proportion: NDArray[Any], counts: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the lower and upper bounds of the 95% Wilson score interval."""
    z2_over_n = 1.96**2 / counts
    centre = (proportion + z2_over_n / 2) / (1 + z2_over_n)
    half_width = np.sqrt(z2_over_n * proportion * (1 - proportion) + z2_over_n**2 / 4) / (
        1 + z2_over_n
    )
    return centre - half_width, centre + half_width


def _create_square_figure(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6, 6), dpi=130)
    axes = figure.subplots()
    axes.set(
        title=title,
        xlabel=x_label,
        ylabel=y_label,
        xlim=(-0.02, 1.02),
        ylim=(-0.03, 1.02),
        aspect=1,
    )
    axes.grid(alpha=0.25)
    return figure, axes


def _draw_curves(axes: Axes, curves: Sequence[Curve], legend_title: str, drawstyle: str) -> None:
    for index, curve in enumerate(curves):
        style: dict[str, Any] = {"color": _COLORS[index % len(_COLORS)], "zorder": 100 - index}
        if curve.kind == "method":
            style |= {"linewidth": 1.4 if index else 2.8}
        elif curve.kind == "chance":
            style |= {"linewidth": 1.2, "linestyle": ":", "color": "grey"}
        else:
            style |= {"linewidth": 0.8, "linestyle": "--" if index < 2 * len(_COLORS) else "-."}
        label = f"{curve.area:.3f}  {curve.name}"
        axes.plot(curve.x, curve.y, label=label, drawstyle=drawstyle, **style)
    legend = axes.legend(
        title=legend_title, loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False
    )
    for text in legend.get_texts():
        # Dollar signs in a user's method name must not be parsed as mathtext.
        text.set(parse_math=False, fontsize=9)
