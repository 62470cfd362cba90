"""The command line. Commands import their dependencies lazily, to keep --help fast."""

import sys

__all__ = ["main"]

_EXIT_INTERRUPTED = 130


def main() -> None:
    # The import is inside `try`, so that Ctrl-C during startup prints no traceback.
    try:
        from varweigh.cli.app import run_app

        run_app()
    except KeyboardInterrupt:
        sys.exit(_EXIT_INTERRUPTED)
