"""Loading of the C extension of durable-rules."""

import os
import sys
from importlib import import_module
from types import ModuleType

from varweigh.errors import ConfigError, build_missing_extra_error

_MODULE_NAME = "durable_rules_engine"
_REBUILD_COMMAND = (
    "CPPFLAGS=-DPyEval_CallObject=PyObject_CallObject "
    "pip install --no-cache-dir --force-reinstall durable-rules"
)


def load_extension() -> ModuleType:
    """Import the extension with lazy symbol binding.

    It references `PyEval_CallObject`, which Python no longer exports. Only its storage callbacks
    call that function, and the worker registers none, so the symbol is never resolved.
    """
    original_flags = sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY)
    try:
        return import_module(_MODULE_NAME)
    except ModuleNotFoundError as error:
        raise build_missing_extra_error("The durable engine", "durable") from error
    except ImportError as error:
        # A linker that defaults to `-z now` disables lazy binding.
        raise ConfigError(
            f"Cannot load durable-rules ({error}). Rebuild it with: {_REBUILD_COMMAND}"
        ) from error
    finally:
        sys.setdlopenflags(original_flags)
