"""A disk cache of compiled rule files, since compilation is slower than ranking a few variants."""

import hashlib
import io
import pickle
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from varweigh._version import __version__
from varweigh.rules.compiler.program import RuleSet

RULES_SUBDIRECTORY = "rules"
_PICKLED_MODULES = (
    *("varweigh.rules.compiler.program", "varweigh.rules.language.expressions"),
    *("varweigh.schema.derivation", "varweigh.schema.entity_registry"),
)


class _RuleSetUnpickler(pickle.Unpickler):
    """Loads only the data classes of a rule set, because other users may share a cache."""

    def find_class(self, module: str, name: str) -> type:
        if module in _PICKLED_MODULES and name.isidentifier():
            value = super().find_class(module, name)
            if isinstance(value, type) and value.__module__ == module:
                return value
        raise pickle.UnpicklingError(f"{module}.{name} is not a class of a rule set.")


def load_cached_rule_set(
    cache_root: Path, file: str, source: str, compile_source: Callable[[], RuleSet]
) -> RuleSet:
    """Return the entry of `file` if it was compiled from `source`; otherwise replace the entry.

    `source` identifies every input of `compile_source`. A damaged entry is treated as missing.
    """
    path = cache_root / RULES_SUBDIRECTORY / _compute_digest(file).hex()
    key = _compute_digest(f"{_get_compiler_version()} {source}")
    with suppress(OSError, zlib.error, pickle.UnpicklingError):
        if (content := path.read_bytes()).startswith(key):
            stream = io.BytesIO(zlib.decompress(content.removeprefix(key)))
            rule_set: RuleSet = _RuleSetUnpickler(stream).load()
            return rule_set
    rule_set = compile_source()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as staging_directory:
            staging_path = Path(staging_directory, "entry")
            staging_path.write_bytes(key + zlib.compress(pickle.dumps(rule_set)))
            staging_path.replace(path)
    return rule_set


@cache
def _get_compiler_version() -> str:
    """Return the release and the source files' modification times, which vary in a checkout."""
    package = Path(__file__).parent
    paths = (*package.rglob("*.py"), *package.with_name("schema").rglob("*.py"))
    return f"{__version__} {sorted(path.stat().st_mtime_ns for path in paths)}"


def _compute_digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
