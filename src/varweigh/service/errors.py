"""Errors specific to jobs and stored runs."""

from varweigh.errors import LimitError, UsageError


class NotFoundError(UsageError):
    """The requested run or job does not exist."""


class CapacityError(LimitError):
    """A job queue or the run directory is full."""


class JobCancelledError(UsageError):
    """The job was cancelled, so it has no result."""
