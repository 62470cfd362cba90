"""Per-source progress counts, for a progress bar or a web page."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class ProgressCounts:
    has_request_cost: bool
    total: int = 0
    done: int = 0
    remaining_seconds: float = 0.0
    """The time estimated from the rate limits, for keys that are neither done nor cached."""


@dataclass
class Progress:
    sources: dict[str, ProgressCounts] = field(default_factory=dict)
    listener: Callable[[str, ProgressCounts], None] = lambda source, counts: None
    announce: Callable[[str], None] | None = None
    """Shows a notice before the lookups start. If None, the notice is stored in the result."""

    def start_task(self, source: str, has_request_cost: bool, key_count: int) -> ProgressTask:
        counts = self.sources.setdefault(source, ProgressCounts(has_request_cost))
        counts.total += key_count
        self.listener(source, counts)
        return ProgressTask(counts, key_count, lambda: self.listener(source, counts))


@dataclass
class ProgressTask:
    """One request to a source. Requests share its rate limit, so their estimates are summed."""

    counts: ProgressCounts
    remaining_keys: int
    notify: Callable[[], None]
    seconds_per_key: float = 0.0

    def set_estimate(self, seconds: float) -> None:
        """Set the estimated time, in seconds, of this task's remaining keys."""
        self.counts.remaining_seconds += seconds - self.seconds_per_key * self.remaining_keys
        self.seconds_per_key = seconds / max(self.remaining_keys, 1)
        self.notify()

    def advance(self, key_count: int) -> None:
        key_count = min(key_count, self.remaining_keys)
        self.remaining_keys -= key_count
        self.counts.done += key_count
        elapsed_seconds = self.seconds_per_key * key_count
        self.counts.remaining_seconds = max(0.0, self.counts.remaining_seconds - elapsed_seconds)
        self.notify()
