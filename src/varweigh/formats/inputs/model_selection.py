"""Selection of one association test per variant, in a table that lists several."""

import re

import polars as pl

from varweigh.formats.inputs.row_validation import format_reason
from varweigh.io.delimited import LINE
from varweigh.schema.flags import FLAGS_DTYPE

# The tests of a variant's own effect, in order of preference. REGENIE appends its method.
_METHOD = r"(?:-(?:WGR|FIRTH|SPA|LR|LOG|COX))*"
_MODELS = (
    rf"(?:ADD|(?:LOG.?)?ADDITIVE|MULTIPLICATIVE){_METHOD}",
    "TREND",
    "ALLELIC",
    rf"ADD{_METHOD}-CONDTL{_METHOD}",
    rf"ADD{_METHOD}-INT_SNP{_METHOD}",
    rf"DOM(?:INANT)?{_METHOD}",
    rf"REC(?:ESSIVE)?{_METHOD}",
    "GENO(?:TYPIC|_2DF)?|CODOMINANT",
    "HET(?:ONLY)?",
    "HOM",
)
_UNKNOWN_PRIORITY = len(_MODELS)
_INTERACTION = re.compile(r"(?:ADD|DOM|REC|DOMDEV|HET|HOM|SNP|G)[X*:].|.*(?:-INT_|INTERACT)")
_VARIANT_ROLES = ("rsid", "id", "chrom", "pos", "ref", "alt", "effect_allele")

_test, _priority = pl.col("test"), pl.col("priority")


class ModelSelector:
    """Accumulates each row's `test` over all batches, so that the row order has no effect."""

    def __init__(self, has_covariate_rows: bool) -> None:
        """`has_covariate_rows` means that the layout names covariates in its test column."""
        self._has_covariate_rows = has_covariate_rows
        self._names: set[str] = set()
        self._frames: list[pl.DataFrame] = []

    def add_batch(self, cells: pl.DataFrame, retained_cells: pl.DataFrame) -> None:
        """Record the tests of `cells`, of which `retained_cells` passed the p-value filter."""
        if "test" in cells:
            self._names.update(cells["test"].unique().drop_nulls())
            key = pl.struct(role for role in _VARIANT_ROLES if role in cells).hash()
            self._frames.append(retained_cells.select(line=LINE, key=key, test=_test).drop_nulls())

    def select_rows(self, rows: pl.DataFrame, is_prefiltered: bool) -> tuple[pl.DataFrame, str]:
        """Refuse the `rows` that hold another test than their variant's main one.

        Also return the names of the selected tests. With `is_prefiltered`, a variant's main test
        may have been discarded, so the best test of the whole table applies to every variant.
        """
        priorities = self._get_priorities()
        if len(self._names) <= 1 and len(priorities) == len(self._names):
            return rows, ", ".join(self._names)
        best_priority = (
            pl.lit(min(priorities.values(), default=0))
            if is_prefiltered
            else _priority.min().over("key")
        )
        tests = (
            pl.concat(self._frames)
            .with_columns(
                priority=_test.replace_strict(priorities, default=None, return_dtype=pl.Int8)
            )
            .with_columns(is_selected=(_priority == best_priority).fill_null(False))
        )
        selected_names = ", ".join(tests.filter("is_selected")["test"].unique().sort().head(5))
        others = tests.filter(~pl.col("is_selected")).select("line", "test")
        is_other = _test.is_not_null()
        reason = format_reason("it holds the test {}, not the variant's main test", _test)
        rows = rows.join(others, on="line", how="left", maintain_order="left").with_columns(
            kind=pl.when(is_other).then(pl.lit("refused")).otherwise("kind"),
            reason=pl.when(is_other).then(reason).otherwise("reason"),
            flags=pl.when(~is_other).then("flags").cast(FLAGS_DTYPE),
            neg_log_p=pl.when(~is_other).then("neg_log_p"),
        )
        return rows.drop("test"), selected_names

    def _get_priorities(self) -> dict[str, int]:
        """Map each usable test to its priority, lowest first. Covariates are omitted."""
        priorities = {
            name: priority
            for name in self._names
            for priority, pattern in enumerate(_MODELS)
            if re.fullmatch(pattern, name.upper())
        }
        if priorities or self._has_covariate_rows:
            return priorities
        # The column names no genetic model, so its values are methods, such as Firth or Wald.
        return {
            name: _UNKNOWN_PRIORITY for name in self._names if not _INTERACTION.match(name.upper())
        }
