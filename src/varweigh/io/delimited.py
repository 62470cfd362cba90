"""Reader of delimited tables, with detection of the separator, header, titles and comments."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from varweigh.errors import InputError, LimitError, format_suggestion
from varweigh.io.lines import LineReader
from varweigh.io.resource import Resource
from varweigh.io.text import open_text
from varweigh.io.values import AMBIGUOUS

LINE, ROW_ERROR, CELL_COUNT = "#line", "#error", "#cells"
"""Metadata columns of a row: its 1-based line number, its parse error and its cell count."""
SPACES = "spaces"
SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars", SPACES: "spaces"}
MAX_COLUMNS = 20_000

HeaderHint = Collection[str] | Callable[[Sequence[str]], int]
"""Expected column names, or a function that counts the recognized column names in a row."""

_SAMPLE_ROWS = 200
_MAX_CELL_LINES = 100
_QUOTED = r'"(?:[^"]|"")*"'
_text = pl.col("text")
_IS_IGNORED = _text.str.contains(r'^[\s,;|"]*$|^##')


def normalize_column_name(name: str) -> str:
    """Remove case and punctuation from `name`: 'P-value' and 'p_value' both become 'pvalue'."""
    return re.sub(r"[\W_]", "", name.lower())


@dataclass(frozen=True)
class DelimitedFile:
    text: LineReader
    columns: tuple[str, ...]
    """The header's names without a leading #. An unnamed column has its 1-based index as name."""
    separator: str
    header_line: int
    """0 if there is no header."""
    sample: tuple[Sequence[str], ...]
    """The first rows."""

    @property
    def preamble(self) -> list[str]:
        """The lines above the header."""
        return self.text.head.filter(pl.col("line") < self.header_line)["text"].to_list()

    @cached_property
    def decimal_comma(self) -> bool | None:
        """Whether the sample rows use 0,5 rather than 0.5. None if they use neither or both."""
        cells = [c for row in self.sample for c in row if not re.match(AMBIGUOUS, c)]
        comma = any(re.fullmatch(r"[-−]?\d+,\d+([eE][-+]?\d+)?", c) for c in cells)
        point = any(re.fullmatch(r"[-−]?\d*\.\d+([eE][-+]?\d+)?", c) for c in cells)
        return None if comma == point else comma

    def resolve_column(self, name: str) -> str:
        """Return the column for `name`, a 1-based index or a name in any case and punctuation."""
        matches = [
            column
            for column in self.columns
            if normalize_column_name(column) == normalize_column_name(name)
        ]
        if f"{name} (2)" not in self.columns and (name in self.columns or len(matches) == 1):
            return name if name in self.columns else matches[0]
        if matches:
            raise InputError(f"{self.text.name} has several columns named '{name}'. Rename one.")
        if name.isascii() and name.isdigit() and 0 < int(name[:9]) <= len(self.columns):
            return self.columns[int(name) - 1]
        raise InputError(
            f"{self.text.name} has no column '{name}'. {format_suggestion(name, self.columns)}"
        )

    def read(self, columns: Collection[str] | None = None) -> pl.DataFrame:
        return pl.concat(self.iter_batches(columns))

    def iter_batches(self, columns: Collection[str] | None = None) -> Iterator[pl.DataFrame]:
        """Yield data rows: `LINE ROW_ERROR CELL_COUNT`, then stripped `columns`, null if empty."""
        if len(self.columns) > MAX_COLUMNS:
            raise LimitError(
                f"{self.text.name} has {len(self.columns):,} columns, "
                f"over the limit of {MAX_COLUMNS:,} columns."
            )
        header = self.text.head.filter(pl.col("line") == self.header_line)["text"].to_list()
        is_data_row = (pl.col("line") > self.header_line) & is_data(_text) & ~_text.is_in(header)
        batch_size = 8_000_000 // len(self.columns)
        for block in _iter_row_blocks(self.text, self.separator, self.header_line):
            rows = block.filter(is_data_row)
            for start in range(0, max(rows.height, 1), batch_size):
                yield self.split(rows.slice(start, batch_size), columns)

    def split(self, lines: pl.DataFrame, columns: Collection[str] | None = None) -> pl.DataFrame:
        """Split `lines` (`line text`) into the columns that `iter_batches` yields."""
        column_indices = {name: self.columns.index(name) for name in columns or self.columns}
        width, separator, text = len(self.columns), self.separator, _text
        if separator == SPACES:
            separator, text = " ", text.str.strip_chars()
        if lines["text"].str.contains('"', literal=True).any():
            separator, text = "\0", _strip_quotes(text, self.separator)
        elif self.separator == SPACES and lines["text"].str.contains_any(["  ", "\t"]).any():
            text = text.str.replace_all(r"[ \t]{2,}|\t", " ")
        count = pl.col(CELL_COUNT)
        stripped = pl.when(count > width).then(_text).str.strip_chars_end(separator + " ")
        has_wrong_width = stripped.str.count_matches(separator, literal=True) >= width
        if self.separator == SPACES:
            has_wrong_width = count != width
        error = pl.format(f"it has {{}} cells where the table has {width} columns", count)
        cells = pl.col("cells").struct
        return (
            lines.lazy()
            .select(pl.col("line").alias(LINE), text)
            .with_columns(
                (_text.str.count_matches(separator, literal=True) + 1).alias(CELL_COUNT),
                cells=_text.str.split_exact(separator, max(column_indices.values())),
            )
            .select(
                LINE,
                pl.when(has_wrong_width & bool(self.header_line)).then(error).alias(ROW_ERROR),
                CELL_COUNT,
                *(
                    cells[n].str.strip_chars().replace("", None).alias(c)
                    for c, n in column_indices.items()
                ),
            )
            .collect(engine="in-memory")
        )


def is_data(text: pl.Expr) -> pl.Expr:
    """Test that `text` is neither a comment nor an empty row. #NA is a value, not a comment."""
    return ~text.str.contains(r'^[\s,;|"]*$|^[\s"]*#|^```') | text.str.contains(r"^#N/?A\b")


def get_first_rows(text: LineReader) -> pl.Series:
    """Return the first data lines of `text`, each truncated to 2,000 characters."""
    return text.head.filter(is_data(_text))["text"].head(_SAMPLE_ROWS).str.head(2000)


@contextmanager
def open_table(
    resource: Resource,
    expect: HeaderHint = (),
    *,
    header: bool | None = None,
    separator: str | None = None,
    sheet: str | None = None,
) -> Iterator[DelimitedFile]:
    """Open delimited text, optionally gzipped, or a workbook. See `detect_table`."""
    with open_text(
        resource, sheet=sheet or (lambda t: detect_table(t, expect).header_line > 0)
    ) as text:
        yield detect_table(text, expect, header=header, separator=separator)


def read_columns(resource: Resource, names: Mapping[str, str]) -> pl.DataFrame:
    """Read the columns that are the values of `names`, and rename them to its keys."""
    with open_table(resource, tuple(names.values())) as table:
        if not table.sample:
            raise InputError(f"{resource} has no rows. Download it again.")
        columns = {field: table.resolve_column(name) for field, name in names.items()}
        return table.read(list(columns.values())).select(**columns)


def detect_table(
    text: LineReader,
    expect: HeaderHint = (),
    *,
    header: bool | None = None,
    separator: str | None = None,
) -> DelimitedFile:
    """Detect the separator and the header, which is the row with the most names of `expect`.

    If no row has any, there is no header, unless `header=True` selects the first full row.
    """
    head = text.head.filter(~_IS_IGNORED)
    comment_count = int(head.select(is_data(_text).arg_max()).item() or 0)
    head = head.slice(max(0, comment_count - 20), _SAMPLE_ROWS + _MAX_CELL_LINES)
    head = head.filter(_text.str.len_bytes().cum_sum().shift(1, fill_value=0) < 2**20)
    first_line, last_line = (head["line"][0], head["line"][-1]) if head.height else (0, 0)
    # Ignored lines are restored, because a quoted cell may end on one.
    head = text.head.filter(pl.col("line").is_between(first_line, last_line + 1))
    count_names = expect if callable(expect) else _make_name_counter(expect)
    separators = [separator] if separator else ["\t"] if text.sheet else list(SEPARATORS)
    layouts = [
        _score_layout(text, _get_sample_rows(head, candidate), candidate, count_names, header)
        for candidate in separators
    ]
    return max(layouts, key=lambda layout: layout[0])[1]


def _get_sample_rows(lines: pl.DataFrame, separator: str) -> pl.DataFrame:
    """Return the first rows as `line text data`, with the lines of each quoted cell joined."""
    pending: list[tuple[int, str]] = []
    rows = _join_block(lines, separator, 0, pending)
    if pending:
        rows = pl.concat([rows, lines.filter(pl.col("line") >= pending[0][0])])
    return rows.filter(~_IS_IGNORED).head(_SAMPLE_ROWS).with_columns(data=is_data(_text))


def _make_name_counter(names: Collection[str]) -> Callable[[Sequence[str]], int]:
    expected_names = {normalize_column_name(name) for name in names if not name.isdigit()}
    return lambda cells: len(expected_names.intersection(map(normalize_column_name, cells)))


def _score_layout(
    text: LineReader,
    head: pl.DataFrame,
    separator: str,
    count_names: Callable[[Sequence[str]], int],
    header: bool | None,
) -> tuple[tuple[float, ...], DelimitedFile]:
    """Parse `head` with `separator`, and return a goodness-of-fit sort key and the table."""
    rows = [
        (line, _split_cells(content, separator), data) for line, content, data in head.iter_rows()
    ]
    widths = Counter(len(cells) for _, cells, data in reversed(rows) if data)
    width, modal_row_count = widths.most_common(1)[0] if widths else (1, 0)

    def score_header(cells: Sequence[str]) -> tuple[int, int]:
        # A title may contain a column name, but its cell count differs from that of the rows.
        names = count_names(cells) if header is not False else 0
        is_aligned = not modal_row_count or (len(cells) >= width - 1 and not any(cells[width:]))
        is_prose = separator == SPACES and not is_aligned and 2 * names <= len(cells)
        return (0, 0) if is_prose or not names else (2 if is_aligned else int(names > 1), names)

    line, names, _ = max(rows[:60], key=lambda row: score_header(row[1]), default=(0, [], False))
    score = score_header(names)
    if not score[1]:
        full_rows = (row for row in rows if header and 2 * sum(map(bool, row[1])) > width)
        line, names, _ = next((row for row in full_rows if row[2]), (0, [], False))
    sample = tuple(cells for number, cells, data in rows if data and number > line)
    if line and sample and all(len(row) == len(names) + 1 and row[-1] for row in sample):
        names = ["", *names]  # R writes no header cell for its row names.
    columns = _deduplicate_names(names or [""] * max(widths, default=1))
    is_single_column = len(names) == 1 and separator != "\t"
    # Spaces and commas also occur inside cells, so an earlier separator is preferred if regular.
    is_regular = width > 1 and 2 * modal_row_count > widths.total()
    # Splitting free text at spaces matches more names, but produces rows of unequal width.
    is_rectangular = line > 0 and len(names) > 1 and all(len(row) == len(names) for row in sample)
    return (score[0], is_rectangular, score[1], not is_single_column, is_regular), DelimitedFile(
        text, columns, separator, line, sample
    )


def _split_cells(line: str, separator: str) -> list[str]:
    line = line[: 100 * MAX_COLUMNS]
    if separator == SPACES:
        line, separator = " ".join(line.split()), " "
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells[: MAX_COLUMNS + 1]]


def _deduplicate_names(cells: Sequence[str]) -> tuple[str, ...]:
    names: dict[str, None] = {}
    repeat_counts: Counter[str] = Counter()
    for index, cell in enumerate(cells, start=1):
        name = base_name = cell.lstrip("#^ ").strip("*") or str(index)
        while name in names:
            repeat_counts[base_name] += 1
            name = f"{base_name} ({repeat_counts[base_name] + 1})"
        names[name] = None
    return tuple(names)


def _get_separator_patterns(separator: str) -> tuple[str, str]:
    """Return the regular expressions for `separator` and for any other character."""
    if separator == SPACES:
        return r"[ \t]+", r"[^ \t]"
    code = f"\\x{ord(separator):02x}"
    return code, f"[^{code}]"


def _strip_quotes(text: pl.Expr, separator: str) -> pl.Expr:
    """Remove the quotes from the cells of `text`, and replace each separator with NUL."""
    delimiter, other = _get_separator_patterns(separator)
    cell = f' *"((?:[^"]|"")*)" *?{delimiter}|({other}*){delimiter}'
    terminated = text + (" " if separator == SPACES else separator)
    delimited = terminated.str.replace_all(cell, "${1}${2}\0").str.strip_suffix("\0")
    return delimited.str.replace_all('""', '"', literal=True)


def _iter_row_blocks(text: LineReader, separator: str, header_line: int) -> Iterator[pl.DataFrame]:
    """Yield blocks of `line text` in which the lines of a multi-line quoted cell are joined."""
    pending: list[tuple[int, str]] = []
    for lines in text:
        block = _join_block(lines, separator, header_line, pending)
        if len(pending) > _MAX_CELL_LINES:
            break
        yield block
    if pending:
        raise InputError(f"{text.name}, line {pending[0][0]}, opens a quote that is never closed.")


def _join_block(
    lines: pl.DataFrame, separator: str, first_line: int, pending: list[tuple[int, str]]
) -> pl.DataFrame:
    """Join the lines of each quoted cell that opens at or after `first_line`."""
    if not pending and not lines["text"].str.contains('"', literal=True).any():
        return lines
    delimiter, other = _get_separator_patterns(separator)
    closed = f'(?: *{_QUOTED} *|(?:[[^"]&&{other}]{other}*)?){delimiter}'
    opens_quote = _text.str.contains(f'^(?:{closed})*"(?:[^"]|"")*$') & is_data(_text)
    marked = lines.with_columns(opens_quote=opens_quote & (pl.col("line") >= first_line))
    if not pending and not marked["opens_quote"].any():
        return lines
    return pl.DataFrame(list(_join_quoted_lines(marked, pending)), lines.schema, orient="row")


def _join_quoted_lines(
    lines: pl.DataFrame, pending: list[tuple[int, str]]
) -> Iterator[tuple[int, str]]:
    """Yield joined rows. `pending` carries the lines of an unclosed cell to the next block."""
    for line, content, opens_quote in lines.iter_rows():
        closes_quote = bool(pending) and content.count('"') % 2
        pending.append((line, content))
        if len(pending) > _MAX_CELL_LINES:
            return
        if closes_quote or (len(pending) == 1 and not opens_quote):
            yield pending[0][0], " ".join(fragment for _, fragment in pending)
            pending.clear()
