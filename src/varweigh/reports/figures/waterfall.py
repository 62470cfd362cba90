"""Layout of the waterfall chart of an allele's points per finding."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

from varweigh.mediator.results.explanation import Explanation
from varweigh.reports.figures.drawing import CHARACTER_WIDTH, Scale

ROW_HEIGHT, _PLOT_WIDTH, _MARGIN, _MAX_LABEL_LENGTH = 34, 380, 56, 72
_MAX_BARS = 16


@dataclass(frozen=True)
class Bar:
    label: str
    detail: str
    points: float
    start: float
    end: float


@dataclass(frozen=True)
class Waterfall:
    name: str
    bars: list[Bar]
    total: Bar
    scale: Scale
    width: int
    row_height: int = ROW_HEIGHT
    max_label_length: int = _MAX_LABEL_LENGTH


def build_waterfall(explanation: Explanation) -> Waterfall:
    """Lay out the positive findings and then the negative ones, each by decreasing magnitude."""
    findings = explanation.get_counted_findings()
    visible_findings = findings if len(findings) <= _MAX_BARS else findings[: _MAX_BARS - 1]
    steps = [
        (
            finding.label,
            f"{finding.line} · reliability {finding.reliability:.2f} "
            f"· relevance {finding.relevance:.2f}",
            finding.points,
        )
        for finding in sorted(visible_findings, key=lambda finding: finding.points < 0)
    ]
    if remaining_findings := findings[len(visible_findings) :]:
        steps.append(
            (
                f"{len(remaining_findings)} smaller findings",
                "",
                sum(finding.points for finding in remaining_findings),
            )
        )
    cumulative_points = list(accumulate((points for *_, points in steps), initial=0.0))
    label_length = max(
        max(min(len(label), _MAX_LABEL_LENGTH), len(detail) * 0.75) for label, detail, _ in steps
    )
    left = round(max(label_length, 6) * CHARACTER_WIDTH) + 24
    scale = Scale.from_data_range(
        min(cumulative_points), max(cumulative_points), left, left + _PLOT_WIDTH, ticks=6
    )
    bars = [
        Bar(*step, scale(before), scale(after))
        for step, (before, after) in zip(steps, pairwise(cumulative_points), strict=True)
    ]
    row = explanation.row
    total = Bar("Score", "", row.score or 0.0, scale(0), scale(cumulative_points[-1]))
    return Waterfall(
        row.rsid or row.variant or row.input, bars, total, scale, left + _PLOT_WIDTH + _MARGIN
    )
