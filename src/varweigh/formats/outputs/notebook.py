"""HTML fragments for Jupyter's `_repr_html_`. Every function escapes the text that it receives."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any, Protocol

import polars as pl

from varweigh.formats.outputs.terminal import strip_control_characters

MAX_ROWS = 20
_MAX_TEXT_LENGTH = 300


class SupportsHtml(Protocol):
    def _repr_html_(self) -> str: ...


class HtmlList[T: SupportsHtml](list[T]):
    """A list that Jupyter displays as its items."""

    def _repr_html_(self) -> str:
        items = [item._repr_html_() for item in self[:MAX_ROWS]]
        return render_block(*items, _render_remainder(len(self))) if self else "[]"


def render_block(*fragments: str) -> str:
    """Join HTML `fragments`. The classes stop MathJax from typesetting text between `$` signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(fragments)}</div>'


def render_heading(*parts: Any) -> str:
    return f"<h4>{' · '.join(_render_value(part) for part in parts if part is not None)}</h4>"


def render_notes(notes: Iterable[str]) -> str:
    return "".join(f"<p>{escape(strip_control_characters(note))}</p>" for note in notes)


def render_frame(title: str, frame: pl.DataFrame) -> str:
    """Render the first `MAX_ROWS` rows of `frame`. Empty if it has none."""
    return render_table(title, frame.head(MAX_ROWS).to_dicts(), frame.height)


def render_table(title: str, rows: Sequence[Mapping[str, Any]], row_count: int = 0) -> str:
    """Render the first `MAX_ROWS` of `rows`, of `row_count` in total, without empty columns."""
    if not rows:
        return ""
    visible_rows = rows[:MAX_ROWS]
    columns = [name for name in rows[0] if any(row[name] not in (None, []) for row in visible_rows)]
    header = "".join(f"<th>{_render_value(name)}</th>" for name in columns)
    body = "".join(
        f"<tr>{''.join(_render_cell(row[name]) for name in columns)}</tr>" for row in visible_rows
    )
    return (
        f'<p><b>{_render_value(title)}</b></p><div style="overflow-x: auto">'
        '<table style="table-layout: auto; white-space: nowrap">'
        f"<thead><tr>{header}</tr></thead><tbody>{body}</tbody></table></div>"
        + _render_remainder(row_count or len(rows))
    )


def _render_remainder(count: int) -> str:
    return render_notes([f"The first {MAX_ROWS} of {count:,}."] if count > MAX_ROWS else [])


def _render_cell(value: Any) -> str:
    alignment = "right" if isinstance(value, int | float) else "left"
    return f'<td style="text-align: {alignment}">{_render_value(value)}</td>'


def _render_value(value: Any) -> str:
    if isinstance(value, list):
        items = [*map(_render_value, value[:MAX_ROWS]), *(["…"] if value[MAX_ROWS:] else [])]
        return ("<br>" if any(" " in item for item in items) else ", ").join(items)
    text = f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)
    ellipsis = "…" * (len(text) > _MAX_TEXT_LENGTH)
    return escape(strip_control_characters(text[:_MAX_TEXT_LENGTH])) + ellipsis
