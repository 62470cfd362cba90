"""Allocator settings for a process that repeatedly allocates and frees arrays of megabytes.

By default each array is mapped anew, and its page faults take a tenth of a large run's time.
"""

import ctypes
import os
import sys

# The parameters of mallopt(3).
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def configure_allocators() -> None:
    """Make polars and numpy reuse freed memory. Must be called before polars is imported."""
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,dirty_decay_ms:10000")
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_ARENA_MAX, 1)


def dask_setup(worker: object) -> None:
    """The hook that `dask worker --preload varweigh.cli.allocators` calls."""
    configure_allocators()
