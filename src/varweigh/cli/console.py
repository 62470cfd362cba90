"""Write messages and progress to stderr, and tables to stdout or a file."""

import io
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

lazy import polars as pl
lazy import rich.progress
lazy from rich.console import Console

from varweigh.errors import UsageError
lazy from varweigh.formats.outputs.tables import infer_format, write_table
lazy from varweigh.formats.outputs.terminal import print_table, strip_control_characters
lazy from varweigh.io.atomic_write import write_atomically
lazy from varweigh.mediator.progress import Progress, ProgressCounts

type Listener = Callable[[str, ProgressCounts], None]

EXIT_USAGE = 2
EXIT_PARTIAL = 3
TERMINAL_ROWS = 20
_BINARY_FORMATS = ("xlsx", "parquet")
_LOG_INTERVAL_SECONDS = 10
_NOTICE_THRESHOLD_SECONDS = 60


def print_message(*messages: str) -> None:
    for message in messages:
        print(*map(strip_control_characters, message.split("\n")), sep="\n", file=sys.stderr)


def print_warning(*messages: str) -> None:
    print_message(*(f"Warning: {message}" for message in messages))


class _CompilationHandler(logging.Handler):
    """Prints the first compilation record of each file, and then one per interval."""

    def __init__(self) -> None:
        super().__init__()
        self._next_log_times: dict[str, float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        file_name = getattr(record, "file_name", "")
        if record.created >= self._next_log_times.get(file_name, 0):
            self._next_log_times[file_name] = record.created + _LOG_INTERVAL_SECONDS
            print_message(record.getMessage())


@contextmanager
def _report_compilation(quiet: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("varweigh.io.store"), _CompilationHandler()
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


@contextmanager
def show_progress(quiet: bool = False) -> Iterator[Progress]:
    """Report the progress of web services and of the compilation of reference files."""
    with _report_compilation(quiet), _report_requests(quiet) as progress:
        yield progress


@contextmanager
def _report_requests(quiet: bool) -> Iterator[Progress]:
    """Report the progress of web services: bars on a terminal, otherwise periodic log lines."""
    if quiet or not sys.stderr.isatty():
        listener = _add_duration_notices(_ProgressLogger())
        yield Progress() if quiet else Progress(listener=listener, announce=print_message)
        return
    bars = _ProgressBars()
    try:
        yield Progress(listener=_add_duration_notices(bars), announce=print_message)
    finally:
        bars.stop()


def format_duration(seconds: float) -> str:
    if seconds < 2 * 60:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 2 * 3600 else f"{seconds / 3600:,.1f} h"


def _add_duration_notices(listener: Listener) -> Listener:
    """Wrap `listener` to print a notice when a time estimate is long, and whenever it doubles."""
    announced_seconds: dict[str, float] = {}

    def notify(source: str, counts: ProgressCounts) -> None:
        seconds = counts.remaining_seconds
        if seconds >= max(_NOTICE_THRESHOLD_SECONDS, 2 * announced_seconds.get(source, 0)):
            print_message(
                f"{source} will take about {format_duration(seconds)} for "
                f"{counts.total - counts.done:,} "
                f"lookups, at its rate limit. --without {source} excludes it."
            )
            if not announced_seconds:
                print_message("Ctrl-C loses nothing: responses are cached as they arrive.")
            announced_seconds[source] = seconds
        listener(source, counts)

    return notify


def _format_remaining_time(counts: ProgressCounts) -> str:
    return (
        f"about {format_duration(counts.remaining_seconds)} left"
        if counts.remaining_seconds >= 1
        else ""
    )


class _ProgressLogger:
    def __init__(self) -> None:
        self._last_log_times: dict[str, float] = {}

    def __call__(self, source: str, counts: ProgressCounts) -> None:
        now = time.monotonic()
        if (
            counts.has_request_cost
            and now - self._last_log_times.setdefault(source, now) >= _LOG_INTERVAL_SECONDS
        ):
            self._last_log_times[source] = now
            remaining_time = _format_remaining_time(counts)
            message = f"{source}: {counts.done:,} of {counts.total:,} lookups; {remaining_time}"
            print_message(message.rstrip("; "))


class _ProgressBars:
    def __init__(self) -> None:
        self._tasks: dict[str, rich.progress.TaskID] = {}

    @cached_property
    def _display(self) -> rich.progress.Progress:
        columns = (rich.progress.BarColumn(), rich.progress.MofNCompleteColumn())
        return rich.progress.Progress(
            *("{task.description}", *columns, "{task.fields[left]}"),
            console=Console(stderr=True),
            transient=True,
        )

    def stop(self) -> None:
        if self._tasks:
            self._display.stop()

    def __call__(self, source: str, counts: ProgressCounts) -> None:
        if counts.has_request_cost:
            if source not in self._tasks:
                self._display.start()
                self._tasks[source] = self._display.add_task(source, left="")
            self._display.update(
                self._tasks[source],
                total=counts.total,
                completed=counts.done,
                left=_format_remaining_time(counts),
            )


def choose_format(format: str | None, output: Path | None) -> str:
    """Return `format` if set, else the format of `output`'s suffix, else the terminal table."""
    output_format = format or ((infer_format(output) or "tsv") if output else "table")
    if output_format in _BINARY_FORMATS and not output and sys.stdout.isatty():
        raise UsageError(f"{output_format} is a binary format. Pass -o FILE.")
    return output_format


def write_frame(
    frame: pl.DataFrame,
    format: str | None,
    output: Path | None = None,
    *,
    protect: Iterable[Path] = (),
    top: int | None = None,
) -> None:
    """Write `frame` to `output` or stdout. `top` limits the rows of the `table` format only."""
    format = choose_format(format, output)
    with (
        write_atomically(output, protect=protect)
        if output
        else nullcontext(sys.stdout.buffer) as stream
    ):
        if format == "json":
            stream.write(frame.write_json().encode() + b"\n")
        elif format == "table":
            text = io.StringIO() if output else None
            print_table(frame, text, top=top)
            stream.write(text.getvalue().encode() if text else b"")
        else:
            write_table(frame, stream, format)
