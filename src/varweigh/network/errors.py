"""Request errors. The class selects the recovery: retry, split the batch, or stop."""

from varweigh.errors import SourceError


class Busy(SourceError):
    """A transient failure. The request is retried, after `wait` seconds if that is set."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class Rejected(SourceError):
    """The service rejected a batch. The batch is bisected to isolate the invalid key."""


class Down(SourceError):
    """The service is unavailable. The remaining keys fail without being sent."""
