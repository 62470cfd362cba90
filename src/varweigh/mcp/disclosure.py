"""Prevents an assistant from relaying personal data to web services in later tool calls."""

from pathlib import Path

RESTRICTION_NOTICE = (
    "This session has read an input that may be personal data, so no call queries a web service. "
    "Only the user can lift that, by restarting the server or by starting it with --consent."
)


class DisclosureGuard:
    """Typed identifiers need no consent, but an assistant may derive them from an earlier reply.

    An allele has too many names to recognize: an rsID, HGVS, another assembly, a region, its gene.
    So after one personal input, every input of the session counts as personal.
    """

    def __init__(self, is_enabled: bool) -> None:
        self._is_enabled = is_enabled
        self._has_read_personal_input = False
        self._unparsed_files: set[Path] = set()
        """The files of unknown layout. The error message of a parser may have quoted them."""

    def register_input(self, path: Path | None, is_personal: bool | None) -> None:
        """Record the input of a ranking. `is_personal` is None if it could not be parsed."""
        self._has_read_personal_input |= bool(is_personal)
        if path and is_personal is None:
            self._unparsed_files.add(path)
        elif path:
            self._unparsed_files.discard(path)

    def is_restricted(self, path: Path | None = None) -> bool:
        """Return whether a call that reads the file `path` must query no web service.

        An earlier failure to parse `path` does not count, as its layout then decides.
        """
        has_other_unparsed_file = bool(self._unparsed_files - {path})
        return self._is_enabled and (self._has_read_personal_input or has_other_unparsed_file)
