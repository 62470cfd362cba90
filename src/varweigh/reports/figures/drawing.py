"""Scales, ticks and colours that the figures share."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any

import polars as pl

from varweigh.schema.results import RankingOptions

# Blue, vermilion and green from the Okabe-Ito palette, which is colour-blind safe.
POSITIVE_COLOR, NEGATIVE_COLOR = "#0072b2", "#d55e00"
ELEMENT_COLOR = "#009e73"
TEXT_COLOR, MUTED_COLOR, GRID_COLOR, UNKNOWN_COLOR = "#1c2430", "#566070", "#e1e5ea", "#c3c9d1"
# Samples of viridis, whose monotonic lightness also works in greyscale.
LD_COLORS = ("#fde725", "#5ec962", "#21918c", "#3b528b", "#440154")
FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif"
CHARACTER_WIDTH = 6.6
"""The mean character width in pixels, at a font size of 12 pixels."""


@dataclass(frozen=True)
class Scale:
    """A linear map from the data range `low` to `high` to the pixel range `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def from_data_range(
        cls, low: float, high: float, start: float, end: float, ticks: int = 4
    ) -> Scale:
        """Create a scale whose data range is extended to include zero and to end on a tick."""
        low, high = min(low, 0), max(high, 0)
        high = high if high > low else 1
        step = _choose_tick_step(high - low, ticks)
        return cls(low * 1.1, math.ceil(high / step - 1e-9) * step, start, end)

    def __call__(self, value: float) -> float:
        fraction = (value - self.low) / (self.high - self.low)
        return round(self.start + fraction * (self.end - self.start), 1)

    def map_column(self, column: str) -> pl.Expr:
        fraction = (pl.col(column) - self.low) / (self.high - self.low)
        return (self.start + fraction * (self.end - self.start)).round(1)

    def get_megabase_ticks(self) -> list[tuple[str, float]]:
        """Return pairs of a label in megabases and its pixel coordinate, for a range in bases."""
        step = _choose_tick_step(self.high - self.low, 7)
        digits = max(0, 6 - int(math.log10(step) + 1e-9))
        return [(f"{value / 1e6:.{digits}f}", pixel) for value, pixel in self.get_ticks(7)]

    def get_ticks(self, tick_count: int = 4) -> list[tuple[float, float]]:
        """Return about `tick_count` pairs of a round value and its pixel coordinate."""
        step = _choose_tick_step(self.high - self.low, tick_count)
        steps = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(round(n * step, 10), self(n * step)) for n in steps]


def _choose_tick_step(span: float, tick_count: int) -> float:
    power = 10.0 ** math.floor(math.log10(span / tick_count))
    return next(k * power for k in (1, 2, 5, 10) if span / (k * power) <= tick_count + 1)


def format_signed(value: float) -> str:
    return f"{value:+.2f}".replace("-", "−")


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def wrap_text(text: str, width: float, font_size: float = 12) -> list[str]:
    """Split `text` into lines of at most about `width` pixels."""
    line_length = int(width / (CHARACTER_WIDTH * font_size / 12))
    return textwrap.wrap(text, line_length, max_lines=8, placeholder="…")


def format_caption(options: RankingOptions) -> str:
    """Name the method, the rules and the tissue of a ranking."""
    tissue = options.tissue or "any"
    if options.tissue and options.method != "evidence":
        tissue += ", which this method ignores"
    return f"Method: {options.method}. Rules: {options.rules_name}. Tissue: {tissue}."


def build_labels(points: list[dict[str, Any]], left: float, right: float) -> list[dict[str, Any]]:
    """Return a label for each of `points`, omitting those that overlap an earlier label."""
    labels: list[dict[str, Any]] = []
    for point in points:
        # Coincident points share a label, which would otherwise seem to name only the top one.
        neighbors = [p for p in points if abs(p["x"] - point["x"]) + abs(p["y"] - point["y"]) < 5]
        text = ", ".join(truncate_text(neighbor["name"], 24) for neighbor in neighbors)
        half_width = len(text) * CHARACTER_WIDTH / 2 + 3
        x = min(max(point["x"], left + half_width), right - half_width)
        if all(
            abs(x - label["x"]) > half_width + label["half_width"]
            or abs(point["y"] - label["y"]) > 14
            for label in labels
        ):
            labels.append(
                {"text": text, "x": round(x, 1), "y": point["y"], "half_width": half_width}
            )
    return labels
