"""The class behind `kind = "http"`."""

from varweigh.wrappers.templated.source import TemplatedSource


class DeclaredService(TemplatedSource):
    """A templated source whose definition is the user's `[sources.NAME]` table.

    The module and class name are part of the cache key of every such source.
    """
