"""Terminal rendering of frames. Cell content is never interpreted as markup or escape codes."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import IO, Any

import polars as pl
lazy from rich.cells import cell_len, set_cell_size
lazy from rich.console import Console

from varweigh.formats.outputs.tables import flatten_columns

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PRIMARY_COLUMNS = (
    "rank",
    "variant",
    "rsid",
    "gene",
    "consequence",
    "score",
    "functional_posterior",
    "candidate_score",
)
_SECONDARY_COLUMNS = (
    *("status", "notes", "locus", "genotype", "inheritance"),
    *("posterior", "evidence", "neg_log_p", "r2", "frequency"),
    *("protein_change", "candidate_genes", "beta", "z"),
)
"""In descending order of priority for the available width."""
_SIGNAL_GENE_COLUMNS = ("locus", "rank", "gene", "probability", "score", "evidence")
_CANDIDATE_COLUMNS = ("rank", "gene", "score", "inheritance", "disease", "alleles", "evidence")
_COLUMN_GAP = 2
_MAX_TEXT_WIDTH = 32
_MIN_WIDTHS = {"variant": 18, "consequence": 23, "protein_change": 14, "evidence": 21}
_CLAUSE_END = re.compile(r"; (?![^(]*\))")
_MAX_UNRANKED_ROWS = 10


def strip_control_characters(text: str) -> str:
    """Replace control characters other than newline, which could alter the terminal, by spaces."""
    return "\n".join(_CONTROL.sub(" ", line) for line in text.split("\n"))


@dataclass
class _Column:
    name: str
    cells: list[str]
    is_numeric: bool
    width: int

    @classmethod
    def from_series(cls, values: pl.Series) -> _Column:
        name, cells = _format_value(values.name), [_format_value(value) for value in values]
        if values.dtype.is_float() and all(not v or 0.01 <= abs(v) < 1e6 for v in values):
            cells = ["" if value is None else f"{value:.2f}" for value in values]
            if all(not v or abs(v) <= 1 for v in values):
                cells = ["" if value is None else f"{value:.3f}" for value in values]
        return cls(name, cells, values.dtype.is_numeric(), max(map(cell_len, [name, *cells])))

    def format_cell(self, text: str) -> str:
        if cell_len(text) > self.width:
            return set_cell_size(text, self.width - 1) + "…"
        return text.rjust(self.width) if self.is_numeric else set_cell_size(text, self.width)


def print_table(
    frame: pl.DataFrame,
    file: IO[str] | None = None,
    *,
    top: int | None = None,
    columns: Sequence[str] | None = None,
    width: int | None = None,
    load_rows: Callable[[pl.Series], pl.DataFrame] | None = None,
) -> None:
    """Print the first `top` rows within `width`, and report omitted rows and columns.

    For a ranking, unranked inputs are listed below the table with their reasons. Given
    `load_rows`, which returns its rows at indexes, `frame` needs only `rank` and `status`.
    """
    console = Console(file=file, width=width, markup=False, highlight=False, emoji=False)
    if not (width or console.is_terminal):
        console.width = max(console.width, 120)
    if load_rows or {"rank", "input", "variant", "status", "reason"} <= set(frame.columns):
        keys = frame.select("rank", "status").with_row_index()
        load_rows = load_rows or frame.__getitem__
        lines = list(_render_ranking(keys, load_rows, top, columns, console.width))
    elif not columns and {*_SIGNAL_GENE_COLUMNS} <= set(frame.columns):
        # Each locus gets a share of the `top` rows.
        rank_limit = max(top // max(frame["locus"].n_unique(), 1), 3) if top else frame.height
        visible_rows = frame.filter(pl.col("rank") <= rank_limit)[:top].select(_SIGNAL_GENE_COLUMNS)
        lines = list(_render_table(visible_rows, frame.height, console.width))
    else:
        if not columns and "phenotype_points" in frame.columns:
            names = dict.fromkeys((*_CANDIDATE_COLUMNS, *frame.columns))
            columns = [name for name in names if name in frame.columns]
        visible_rows = frame[:top].select(columns or pl.all())
        lines = list(_render_table(visible_rows, frame.height, console.width))
    if not console.is_terminal:
        console.file.write("".join(f"{text}\n" for text, _ in lines))
        return
    for text, style in lines:
        console.out(text, style=style or None)


def _render_ranking(
    keys: pl.DataFrame,
    load_rows: Callable[[pl.Series], pl.DataFrame],
    top: int | None,
    columns: Sequence[str] | None,
    width: int,
) -> Iterator[tuple[str, str]]:
    ranked, unranked = keys.drop_nulls("rank"), keys.filter(pl.col("rank").is_null())
    if ranked.height or not unranked.height:
        rows = load_rows(ranked["index"][:top])
        visible_rows, notes = (rows, []) if columns else _extract_footnotes(rows)
        yield from _render_table(
            visible_rows.select(columns or _select_ranking_columns(visible_rows)),
            ranked.height,
            width,
            notes,
        )
        if top and unranked.height > _MAX_UNRANKED_ROWS:
            # Filtering was requested, so a sample of the filtered rows is uninformative.
            unranked = unranked.filter(pl.col("status") != "filtered")
        if unranked.height:
            yield "", ""
    if unranked.height:
        yield from _render_unranked(unranked, load_rows, top, width)


def _extract_footnotes(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Move remarks that several rows share to footnotes. Return the rows and the footnotes."""
    remarks = [_CLAUSE_END.split(reason) if reason else [] for reason in rows["reason"]]
    counts = Counter(remark for row in remarks for remark in dict.fromkeys(row))
    repeated_remarks = [remark for remark, count in counts.items() if count > 1]
    universal_remarks = [remark for remark in repeated_remarks if counts[remark] == rows.height]
    letters = dict(
        zip(
            (r for r in repeated_remarks if r not in universal_remarks),
            ascii_lowercase,
            strict=False,
        )
    )
    footnoted_remarks = {*universal_remarks, *letters}
    row_reasons = [
        "; ".join(remark for remark in row if remark not in footnoted_remarks) for row in remarks
    ]
    marks = [",".join(sorted(letters[r] for r in row if r in letters)) for row in remarks]
    cells = pl.DataFrame({"reason": row_reasons, "notes": marks}).select(pl.all().replace("", None))
    notes = [f"Every row: {remark}" for remark in universal_remarks]
    return rows.with_columns(cells), notes + [f"{mark}: {r}" for r, mark in letters.items()]


def _select_ranking_columns(frame: pl.DataFrame) -> list[str]:
    names = dict.fromkeys((*_PRIMARY_COLUMNS, *_SECONDARY_COLUMNS, *frame.columns))
    hidden_names = {"input", *(["status"] if (frame["status"] == "ranked").all() else [])}
    if "locus" in frame.columns and frame["locus"].eq(1).all():
        hidden_names.add("locus")
    non_null_names = {
        c.name for c in frame if c.null_count() < len(c) or c.name in ("rank", "variant")
    }
    return [name for name in names if name in non_null_names - hidden_names]


def _format_value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return "" if value is None else _CONTROL.sub(" ", str(value)[:2000])


def _render_table(
    frame: pl.DataFrame, total_row_count: int, width: int, remarks: Sequence[str] = ()
) -> Iterator[tuple[str, str]]:
    """Yield (line, style) pairs. `reason` is the last column, or wraps below its row."""
    columns = [_Column.from_series(values) for values in flatten_columns(frame)]
    reason_column = next((c for c in columns if c.name == "reason" and len(columns) > 1), None)
    visible_columns, omitted_names = _fit_columns(
        [c for c in columns if c is not reason_column], width
    )
    used_width = sum(column.width + _COLUMN_GAP for column in visible_columns)
    # Evidence explains the score, so in a narrow terminal it wraps below its row.
    wrapped_columns = [c for c in columns if c.name == "evidence" and c.name in omitted_names]
    omitted_names = [name for name in omitted_names if name != "evidence"]
    is_reason_inline = (
        reason_column is not None
        and not wrapped_columns
        and width - used_width >= min(reason_column.width, 40)
    )
    gap = " " * _COLUMN_GAP
    yield (
        gap.join(
            [c.format_cell(c.name) for c in visible_columns] + ["reason"] * is_reason_inline
        ).rstrip(),
        "bold",
    )
    for row in range(frame.height):
        line = gap.join(column.format_cell(column.cells[row]) for column in visible_columns)
        indent = used_width if is_reason_inline else min(visible_columns[0].width + _COLUMN_GAP, 8)
        texts = [column.cells[row] for column in (*wrapped_columns, reason_column) if column]
        wrapped_lines = [
            fragment for text in texts for fragment in textwrap.wrap(text, max(width - indent, 10))
        ]
        yield (
            (
                line + gap + wrapped_lines.pop(0) if is_reason_inline and wrapped_lines else line
            ).rstrip(),
            "",
        )
        yield from (
            (" " * indent + text, "" if is_reason_inline else "dim") for text in wrapped_lines
        )
    for remark in remarks:
        wrapped = textwrap.wrap(_format_value(remark), width, subsequent_indent="   ")
        yield from ((text, "") for text in wrapped)
    notes = (
        [f"Showing {frame.height:,} of {total_row_count:,} rows."]
        if frame.height < total_row_count
        else []
    )
    notes += [f"No room for {', '.join(omitted_names)}."] if omitted_names else []
    footer = " ".join([*notes, "TSV output has everything."]) if notes else ""
    yield from ((text, "dim") for text in textwrap.wrap(footer, width))
    if not total_row_count:
        yield "No rows.", "dim"


def _fit_columns(columns: list[_Column], width: int) -> tuple[list[_Column], list[str]]:
    """Shrink text columns, then drop columns from the right. Return the rest, and dropped names.

    Numeric columns are never truncated.
    """

    def get_overflow(subset: list[_Column]) -> int:
        return sum(column.width + _COLUMN_GAP for column in subset) - _COLUMN_GAP - width

    def shrink_widest(subset: list[_Column], min_width: int) -> None:
        while get_overflow(subset) > 0 and (
            shrinkable := [c for c in subset if not c.is_numeric and c.width > min_width]
        ):
            max(shrinkable, key=lambda column: column.width).width -= 1

    def apply_min_widths(subset: list[_Column]) -> list[_Column]:
        return [replace(c, width=min(c.width, _MIN_WIDTHS.get(c.name, c.width))) for c in subset]

    shrink_widest(columns, _MAX_TEXT_WIDTH)
    names = [column.name for column in columns]
    required_count = max(
        1, sum(name in (*_PRIMARY_COLUMNS, "status", "notes") for name in names[:9])
    )
    visible_columns = list(columns)
    while (
        get_overflow(apply_min_widths(visible_columns)) > 0
        and len(visible_columns) > required_count
    ):
        visible_columns.pop()
    # Columns whose values are recognisable from a prefix shrink first.
    for name, min_width in _MIN_WIDTHS.items():
        for column in (column for column in visible_columns if column.name == name):
            column.width = min(
                column.width, max(min_width, column.width - get_overflow(visible_columns))
            )
    shrink_widest(visible_columns, 6)
    return visible_columns, names[len(visible_columns) :]


def _render_unranked(
    rows: pl.DataFrame, load_rows: Callable[[pl.Series], pl.DataFrame], top: int | None, width: int
) -> Iterator[tuple[str, str]]:
    counts = rows.group_by("status", maintain_order=True).len().iter_rows()
    summary = ", ".join(
        f"{count:,} {_format_value(status).replace('_', ' ')}" for status, count in counts
    )
    yield f"Not ranked: {summary}", "bold"
    # Filtered rows go last, because the other statuses are the unexpected ones.
    rows = rows.sort(pl.col("status") == "filtered", maintain_order=True)
    visible_rows = load_rows(rows["index"][: None if top is None else _MAX_UNRANKED_ROWS])
    for name, reason in visible_rows.select(pl.coalesce("input", "variant"), "reason").iter_rows():
        entry = f"{_format_value(name)[:60]}: {_format_value(reason)}"
        lines = textwrap.wrap(entry, max(width, 20), initial_indent="  ", subsequent_indent="    ")
        yield from ((line, "") for line in lines)
    if visible_rows.height < rows.height:
        yield f"  and {rows.height - visible_rows.height:,} more, which TSV output lists.", "dim"
