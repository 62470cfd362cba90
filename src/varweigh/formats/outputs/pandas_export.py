"""Conversion of a table to pandas, which is an optional dependency."""

from importlib.util import find_spec
from typing import Any

import polars as pl

from varweigh.errors import build_missing_extra_error


def convert_to_pandas(frame: pl.DataFrame) -> Any:
    """Return `frame` as a `pandas.DataFrame`, or raise an error that names what to install."""
    if not (find_spec("pandas") and find_spec("pyarrow")):
        raise build_missing_extra_error("to_pandas, which uses pandas and pyarrow,", "pandas")
    return frame.to_pandas()
